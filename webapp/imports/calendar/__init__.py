"""Events from ICS."""

from webapp.imports.calendar.reading import CalendarReading, is_calendar

__all__ = ["CalendarReading", "is_calendar"]
