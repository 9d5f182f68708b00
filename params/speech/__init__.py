"""Speech experiments."""
