"""Notifications, attempts, claims, retries and retention. Knows nothing of events or cases."""
