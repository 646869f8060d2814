"""The page that a client reaches by the link in their mail."""
