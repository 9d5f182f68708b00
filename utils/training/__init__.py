"""The graph, the loop, schedules, optimisers, checkpoints and workers."""
