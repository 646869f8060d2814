"""Signing in and out, the first admin, and choosing a password by a link."""
