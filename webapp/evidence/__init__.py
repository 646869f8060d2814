"""Signed bundles of mail, and checking them."""
