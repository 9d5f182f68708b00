"""Params files that the manual shows."""
