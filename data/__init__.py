"""Readers, splits and demo generators, a package for each recipe."""
