"""Urban change experiments."""
