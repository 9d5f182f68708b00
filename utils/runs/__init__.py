"""The run folder: its record, its checkpoints and the trained model in it."""
