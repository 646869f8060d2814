"""Composes a message and speaks SMTP. Knows no database."""
