"""The log, the history, TensorBoard and the report page."""
