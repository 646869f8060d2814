"""The page on which a recipient opts out, with no account."""
