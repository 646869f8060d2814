"""Who changed, resent or exported what."""
