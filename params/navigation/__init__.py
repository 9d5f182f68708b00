"""Experiments in navigation without GPS."""
