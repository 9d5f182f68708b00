"""Flights: PX4 logs and tables, resampled to one clock and cut into windows."""
