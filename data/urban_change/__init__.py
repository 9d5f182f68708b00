"""Satellite time series: scenes, stacks, computed labels and training windows."""
