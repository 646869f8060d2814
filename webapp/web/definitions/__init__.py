"""The reminders that events choose from."""
