"""A graph-mode TensorFlow trainer that accepts or rejects each epoch."""
