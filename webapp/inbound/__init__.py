"""What comes back about mail that has left."""
