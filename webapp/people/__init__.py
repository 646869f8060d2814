"""The people who are written to."""
