"""Spreadsheets and calendars, read into records. `webapp.records` applies them, so no rule is written here."""
