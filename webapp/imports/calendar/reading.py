"""A calendar file as records of events."""

import re
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta

import icalendar
from sqlalchemy import select

from webapp import clock
from webapp.errors import UserError
from webapp.events.models import Event
from webapp.imports import child, limits
from webapp.imports.calendar.series import UNREADABLE, Series
from webapp.imports.files import text
from webapp.imports.kinds.base import Values
from webapp.imports.kinds.lookup import scan
from webapp.imports.kinds.venues import Venues
from webapp.imports.options import Options
from webapp.imports.outcome import SAMPLES, Outcome
from webapp.imports.reading import Reading, derived_ref
from webapp.records.apply import Placed

# Some programs fold a long line in the middle of a character.
_FOLD_IN_A_CHARACTER = re.compile(rb"(?<=[\x80-\xff])\r?\n[ \t](?=[\x80-\xbf])")
_SHOWN = {"title": "Title", "start": "Start", "end": "End", "timezone": "Time zone", "venue": "Venue"}
_TOO_SLOW = f"its dates take more than {limits.SERIES_SECONDS} seconds to work out; check its rule for repeating"


def is_calendar(data: bytes) -> bool:
    return bool(re.match(rb"\W*BEGIN:VCALENDAR", data[:400].replace(b"\0", b""), re.IGNORECASE))


class CalendarReading(Reading):
    def __init__(self, data: bytes, options: Options, outcome: Outcome) -> None:
        super().__init__(outcome)
        limits.check_size(len(data), limits.CALENDAR_BYTES)
        utf8, outcome.encoding = text.as_utf8(_FOLD_IN_A_CHARACTER.sub(b"", data), options.encoding)
        limits.check(utf8.upper().count(b"BEGIN:VEVENT"), limits.CALENDAR_ENTRIES, "calendar entries")
        self._now = clock.now()
        self._horizon = self._now + timedelta(days=limits.HORIZON_DAYS)
        self._events: list[tuple[str, Values | UserError]] = []
        self._whole: set[str] = set()  # The series of which the file lists every coming date.
        with warnings.catch_warnings(action="ignore"):
            self._unfold(_series(utf8))
        self.total = len(self._events)
        for _, event in self._events[:SAMPLES]:
            if isinstance(event, dict):
                outcome.samples.append({label: event[name][:80] for name, label in _SHOWN.items() if event.get(name)})

    def records(self) -> Iterator[Placed]:
        events = [event for _, event in self._events if isinstance(event, dict)]
        venues = Venues(self, {event["venue"] for event in events if "venue" in event})
        dropped = self._dropped({event["ref"] for event in events})
        self.outcome.note_number("No longer in their series, so cancelled", len(dropped), "date")
        for where, event in self._events:
            self.done += 1
            try:
                yield from ((where, venue) for venue in (venues.place(event) if isinstance(event, dict) else ()))
                yield where, event
            except UserError as problem:
                yield where, problem
        yield from ((None, {"type": "event", "ref": ref, "cancelled": True}) for ref in dropped)

    def _unfold(self, all_series: list[Series]) -> None:
        deadline = time.process_time() + limits.CALENDAR_SECONDS
        for series in all_series:
            child.allow(limits.SERIES_SECONDS, f"{series.where}: {_TOO_SLOW}")
            try:
                self._events += [(series.where, event) for event in series.events(self._now, self._horizon)]
                self._whole |= {series.ref} if series.is_whole else set()
            except UserError as problem:
                self._events.append((series.where, problem))
            limits.check(len(self._events), limits.ROWS, "dates")
            if time.process_time() > deadline:
                raise UserError(f"the repeating events take more than {limits.CALENDAR_SECONDS} seconds to work out")
        repeating = sum(series.repeats for series in all_series)
        self.outcome.note_number(f"Repeated from today to {self._horizon:%Y-%m-%d}", repeating, "series", "series")

    def _dropped(self, listed: set[str]) -> list[str]:
        """The coming dates that an earlier import made, and that their series no longer has."""
        coming = select(Event.ref).where(Event.starts_at > self._now, Event.starts_at < self._horizon, ~Event.cancelled)
        return [ref for (ref,) in scan(coming) if ref not in listed and {ref, ref.rpartition("/")[0]} & self._whole]


def _series(utf8: bytes) -> list[Series]:
    unfolded = re.sub(rb"\n[ \t]", b"", b"\n".join(utf8.strip().splitlines()))
    lines = b"".join(line.strip() + b"\n" for line in unfolded.splitlines())
    try:
        calendars = icalendar.Calendar.from_ical(lines, multiple=True)
    except UNREADABLE:
        raise UserError("the calendar cannot be read; export it again as an ICS file") from None
    if not calendars or not utf8.upper().rstrip().endswith(b"END:VCALENDAR"):
        raise UserError("the calendar is cut short: it does not end with END:VCALENDAR")
    found: dict[str, list[tuple[int, icalendar.Component, icalendar.Component]]] = defaultdict(list)
    entries = ((calendar, entry) for calendar in calendars for entry in calendar.walk("VEVENT"))
    for number, (calendar, entry) in enumerate(entries, 1):
        uid = str(entry.get("UID", "")).strip()
        if not 0 < len(uid) < 400:
            uid = derived_ref("event", uid or f"{entry.get('SUMMARY')} {getattr(entry.get('DTSTART'), 'dt', '')}")
        entry["UID"] = uid
        found[uid].append((number, calendar, entry))
    if not found:
        raise UserError("the calendar holds no events")
    return [Series(uid, parts[0][0], parts[0][1], [entry for *_, entry in parts]) for uid, parts in found.items()]
