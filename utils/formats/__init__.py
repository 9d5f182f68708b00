"""File formats that several recipes read or write."""
