"""Notifications, their states, checks and retention. Knows nothing of events or cases."""
