"""Sends mail through real workers while everything around them breaks, and judges by what the server received."""
