"""What each flag of the command line does."""
