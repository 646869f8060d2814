"""Mail that no rule calls for: one-off notices and the test mail."""
