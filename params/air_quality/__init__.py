"""Experiments in ozone forecasting."""
