"""Shared layers, and a package for each recipe."""
