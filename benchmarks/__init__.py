"""Speed and memory measurements. Run them from the checkout: `python -m benchmarks.NAME`."""
