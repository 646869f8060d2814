"""A table of events."""

import re
from collections.abc import Iterator
from datetime import date, datetime, time

from sqlalchemy import select

from webapp import clock
from webapp.errors import UserError
from webapp.events.models import Event
from webapp.imports import cells, dates
from webapp.imports.columns import Field
from webapp.imports.dates import When
from webapp.imports.kinds.base import TableReading, Values, picked
from webapp.imports.kinds.directory import ZONE
from webapp.imports.kinds.lookup import Namesakes, plain, scan
from webapp.imports.kinds.venues import Venues
from webapp.imports.reading import derived_ref
from webapp.imports.table import Row
from webapp.records.events import EventRecord

_STARTS, _ENDS = ("start", "date", "start_time"), ("end", "end_date", "end_time")
_LIKE_A_REF = re.compile(r"[a-z0-9_-]+")


class Events(TableReading):
    label = "Events"
    needs = EventRecord.needs
    fields = (
        Field("ref", "Reference", "event ref, event id, external id, referenz, referencia, id"),
        Field(
            "title",
            "Title",
            """event title, event name, event, name, subject, summary, titel, veranstaltung, betreff, titre, événement,
            nom, título, evento, nombre""",
        ),
        Field("start", "Start", "starts, starts at, begin, begins, when, from, beginn, von, début, inicio"),
        Field(
            "date",
            "Start date",
            "event date, event start date, day, datum, startdatum, beginnt am, date de début, fecha, fecha de inicio",
        ),
        Field(
            "start_time",
            "Start time",
            "time, event start time, uhrzeit, zeit, startzeit, beginnt um, heure, heure de début, hora, hora de inicio",
        ),
        Field("end", "End", "ends, ends at, finish, until, to, ende, bis, fin"),
        Field("end_date", "End date", "event end date, enddatum, endet am, date de fin, fecha de fin"),
        Field("end_time", "End time", "event end time, endzeit, endet um, heure de fin, hora de fin"),
        Field("all_day", "All day", "all day event, ganztägig, toute la journée, todo el día", cells.yes_or_no),
        ZONE,
        Field("venue", "Venue", "venue ref, venue name, location, place, where, ort, veranstaltungsort, lieu, lugar"),
        Field("address", "Venue address", "adresse, anschrift, dirección"),
        Field("description", "Description", "details, beschreibung, descripción"),
        Field("join_link", "Joining link", "join url, meeting link, meeting url, link, url, lien, enlace"),
        Field("cancelled", "Cancelled", "canceled, abgesagt, annulé, cancelado", cells.yes_or_no),
        Field("status", "Status", "event status, statut, estado"),
        Field("reminders_on", "Reminders on", "send reminders, remind", cells.yes_or_no),
        Field("reminders", "Reminders", "erinnerungen, rappels, recordatorios", cells.several),
    )
    identifying = ("title", "ref")
    known_by = Event, ("title",)
    date_fields = _STARTS + _ENDS
    sources = {"start": _STARTS, "end": _ENDS, "name": ("venue",)}

    def read_cells(self, row: Row) -> None:
        for name in _STARTS:
            if name in row.values and "end_time" not in row.values and (span := dates.span(row.values[name])):
                row.values[name], row.values["end_time"] = span
        super().read_cells(row)

    def tidy(self, row: Row) -> None:
        values = row.values
        if cells.says_cancelled(values.get("status", "")):
            values["cancelled"] = True
        if not values.keys() & {"ref", "title"}:
            raise UserError("is required", field="title")
        start, end = _joined(values, _STARTS), _joined(values, _ENDS)
        all_day = values.pop("all_day", False)
        for name, day, time_of_day in (("start", *start), ("end", end.day or (end.clock and start.day), end.clock)):
            if time_of_day and not day:
                raise UserError(f"{time_of_day:%H:%M} needs a date", field=name)
            if day:
                values[name] = _written(day, None if all_day else time_of_day)

    def identify(self) -> None:
        self._venues = Venues(self, {row.values["venue"] for row in self.good_rows() if "venue" in row.values})
        self.each(self._check_venue)
        rows = [row for row in self.good_rows() if "ref" not in row.values]
        events, now, moved = Namesakes(_key(row.values) for row in rows), clock.now(), []
        query = select(Event.title, Event.start, Event.ref, Event.starts_at).order_by(Event.id)
        for title, start, ref, starts_at in scan(query) if rows else ():
            # Last year's event of the same title is another event, not one to move.
            events.add_stored(plain(title), _start(start), ref, may_differ=not starts_at or starts_at > now)
        for row in rows:
            title, start = _key(row.values)
            found, same = events.find(title, start)
            row.values["ref"] = found or derived_ref("event", title, start or events.first_detail[title])
            moved += [row.number] if found and start and not same else []
        self.outcome.note_rows("Moves the coming event of the same title (a ref of its own would add one)", moved)

    def records_of(self, row: Row) -> Iterator[Values]:
        event = {"type": "event", **picked(row.values, *EventRecord.model_fields)}
        yield from self._venues.place(event, row.values.get("address", ""))
        yield event

    def _check_venue(self, row: Row) -> None:
        """A file that uses refs may have mistyped a venue's, which must not become a new venue's name."""
        if not (cell := row.values.get("venue")) or self._venues.find(cell):
            return
        if "ref" in row.values and "address" not in row.values and _LIKE_A_REF.fullmatch(cell):
            problem = f"there is no venue with the ref {cell[:80]!r}; to add one, write its name with a capital letter"
            raise UserError(problem, field="venue")


def _joined(values: Values, names: tuple[str, ...]) -> When:
    """One date and one time of day, from however many columns."""
    whole = When(None, None)
    for name in names:
        part: When = values.pop(name, whole)
        if name.endswith("date") and part.clock == time():
            part = When(part.day, None)  # How a database writes a date.
        for mine, other in zip(part, whole, strict=True):
            if mine and other and mine != other:
                raise UserError(f"says {mine}, but another column says {other}", field=name)
        whole = When(whole.day or part.day, whole.clock or part.clock)
    return whole


def _written(day: date, time_of_day: time | None) -> str:
    if time_of_day is None:
        return day.isoformat()
    return datetime.combine(day, time_of_day).isoformat(" ", "seconds" if time_of_day.second else "minutes")


def _start(text: str | None) -> str:
    return text or "" if not text or len(text) == len("2027-05-03") else datetime.fromisoformat(text).isoformat()


def _key(values: Values) -> tuple[str, str]:
    return plain(values["title"]), _start(values.get("start"))
