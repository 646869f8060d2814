"""The signed-in user's own details and password."""
