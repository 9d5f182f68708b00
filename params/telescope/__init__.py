"""Experiments on Cherenkov telescope arrays."""
