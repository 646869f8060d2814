"""Who is told what about an event, and when."""
