"""The Cases section of Settings."""
