"""History: every notification, and the evidence of each."""
