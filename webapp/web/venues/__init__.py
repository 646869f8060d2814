"""Where events are held."""
