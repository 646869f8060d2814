"""The entries of a calendar that share a UID: one event, or a repeating one with its exceptions."""

from collections import Counter
from datetime import date, datetime, timedelta
from typing import Any

import recurring_ical_events
from icalendar import Calendar, Component

from webapp.errors import UserError
from webapp.imports import limits
from webapp.imports.calendar import moments
from webapp.imports.kinds.base import Values

UNREADABLE = (ValueError, TypeError, KeyError, IndexError, AttributeError, OverflowError, AssertionError)
_TIMES = ("DTSTART", "DTEND", "DURATION", "RECURRENCE-ID", "RRULE", "RDATE", "EXDATE")
_JOIN_LINKS = ("CONFERENCE", "X-GOOGLE-CONFERENCE", "X-MICROSOFT-SKYPETEAMSMEETINGURL", "LOCATION")
_WEB = ("https://", "http://")


class Series:
    def __init__(self, ref: str, number: int, calendar: Component, entries: list[Component]) -> None:
        self.ref, self._entries = ref, entries
        self.where = f"entry {number} ({_text(entries[0], 'SUMMARY')[:40] or 'no title'})"
        self._home_zone = moments.zone_named(_text(calendar, "X-WR-TIMEZONE"))
        self._called_off = _text(calendar, "METHOD").upper() == "CANCEL"
        self.is_whole = any("RECURRENCE-ID" not in entry for entry in entries)
        self.repeats = any(name in entry for entry in entries for name in ("RRULE", "RDATE", "RECURRENCE-ID"))

    def events(self, now: datetime, horizon: datetime) -> list[Values]:
        try:
            for entry in self._entries:
                _check(entry)
            if self.repeats:
                return self._occurrences(now, horizon)
            latest = max(reversed(self._entries), key=lambda entry: int(entry.get("SEQUENCE", 0)))
            return [self._event(latest, self.ref)]
        except UNREADABLE:
            raise UserError("cannot be read; check its dates and its rule for repeating") from None

    def _occurrences(self, now: datetime, horizon: datetime) -> list[Values]:
        alone = Calendar()
        alone.subcomponents = self._entries
        if self._home_zone:
            alone["X-WR-TIMEZONE"] = self._home_zone
        # A day more at each end, as all-day and floating events have no zone to compare by.
        found = recurring_ical_events.of(alone).between(now - timedelta(days=1), horizon + timedelta(days=1))
        if len(found) > limits.OCCURRENCES:
            raise UserError(f"repeats more than {limits.OCCURRENCES:,} times in {limits.HORIZON_DAYS} days")
        events, on_day = [], Counter[date]()
        for entry in sorted(found, key=lambda entry: entry.decoded("RECURRENCE-ID").isoformat()):
            # Named by its day, so that a series that moves to another hour keeps its events and their bookings.
            day = self._planned_day(entry.decoded("RECURRENCE-ID"))
            on_day[day] += 1
            suffix = f"-{on_day[day]}" if on_day[day] > 1 else ""
            events.append(self._event(entry, f"{self.ref}/{day}{suffix}"))
        return events

    def _planned_day(self, planned: date) -> date:
        if not isinstance(planned, datetime):
            return planned
        first = next((entry for entry in self._entries if "RECURRENCE-ID" not in entry), self._entries[0])
        zone = getattr(first.decoded("DTSTART"), "tzinfo", None)
        return (planned.astimezone(zone) if zone and planned.tzinfo else planned).date()

    def _event(self, entry: Component, ref: str) -> Values:
        event = {"type": "event", "ref": ref, "title": _text(entry, "SUMMARY") or "Untitled event"}
        given = {
            "description": _text(entry, "DESCRIPTION"),
            "venue": "" if _is_link(_text(entry, "LOCATION")) else _text(entry, "LOCATION"),
            "join_link": next(filter(_is_link, (_text(entry, name) for name in _JOIN_LINKS)), ""),
        }
        status = "CANCELLED" if self._called_off else _text(entry, "STATUS").upper()
        cancelled = {"cancelled": status == "CANCELLED"} if status else {}
        filled = {name: value for name, value in given.items() if value}
        return {**event, **moments.span(entry, self._home_zone), **filled, **cancelled}


def _check(entry: Component) -> None:
    for name, _ in entry.errors:
        if name is None or name in _TIMES:
            raise UserError("cannot be read; correct it in the calendar and export it again", field=name)
    if "DTSTART" not in entry:
        raise UserError("is required", field="DTSTART")
    for name in ("DTSTART", "DTEND", "RECURRENCE-ID"):
        if name in entry:
            moments.check_zone(entry[name], name)
    for rule in _all(entry, "RRULE"):
        if int(rule.get("INTERVAL", [1])[0]) < 1:
            raise UserError("needs an INTERVAL of 1 or more", field="RRULE")


def _all(entry: Component, name: str) -> list[Any]:
    value = entry.get(name, [])
    return value if isinstance(value, list) else [value]


def _text(entry: Component, name: str) -> str:
    return next((str(value).strip() for value in _all(entry, name)), "")


def _is_link(text: str) -> bool:
    return text.startswith(_WEB) and " " not in text
