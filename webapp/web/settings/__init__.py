"""The settings of the whole site."""
