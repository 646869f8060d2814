"""Events: what is planned, and what went."""
