"""Station tables, their daily statistics, and the samples cut from them."""
