"""The managed task and the log of its runs."""
