"""A mail as bytes, built for sending or taken apart for a page."""
