"""Who is booked for an event."""
