"""Who mail can be from, besides the site itself."""
