"""A table of registrations, such as a ticket shop's list of attendees."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace

from webapp.errors import UserError
from webapp.events.models import Booking, Event
from webapp.imports import cells
from webapp.imports.columns import Field
from webapp.imports.kinds import directory
from webapp.imports.kinds.base import TableReading, Values, picked
from webapp.imports.kinds.lookup import Names, plain
from webapp.imports.table import Row
from webapp.records.registrations import RegistrationRecord

_NAME, *_NAME_PARTS = directory.NAMES
_ADVICE = "; import the event first, or choose one event for the whole list"


class Registrations(TableReading):
    label = "Registrations"
    needs = RegistrationRecord.needs
    fields = (
        Field(
            "event",
            "Event",
            """event ref, event name, event title, event slug, event id, course, workshop, veranstaltung, kurs,
            événement, nom de l'événement, evento, nombre del evento""",
        ),
        Field("person", "Person", "person ref, person id"),
        replace(_NAME, synonyms=f"{_NAME.synonyms}, attendee, participant, guest, teilnehmer, teilnehmer*in"),
        *_NAME_PARTS,
        directory.EMAIL,
        Field(
            "status",
            "Status",
            """registration status, booking status, ticket status, order status, approval status, rsvp, attending,
            will you attend, can you attend, will you be attending, are you attending, coming, are you coming, going,
            anmeldestatus, bestellstatus, payment status, teilnahme, zusage, statut, état, estado""",
            cells.booking,
        ),
        Field("confirmed", "Confirmed", "bestätigt, confirmé, confirmado", cells.yes_or_no),
        Field("waiting", "Waiting list", "waitlist, waitlisted, warteliste, liste d'attente", cells.yes_or_no),
        Field("cancelled", "Cancelled", "canceled, refunded, storniert, annulé, cancelado", cells.yes_or_no),
        directory.LANGUAGE,
        replace(directory.ZONE, synonyms="zeitzone, fuseau horaire, zona horaria"),  # A bare "Zone" is where they sit.
    )
    identifying = ("email", "person")
    sources = {"name": ("first_name", "last_name"), "email": ("person",)}

    def tidy(self, row: Row) -> None:
        directory.tidy_person(row.values)
        directory.require_person(row.values, "person")
        if row.values.keys() == {"name"} and cells.is_booking(row.values["name"]):
            raise UserError(f"{row.values['name']!r} is a heading, not a person; say it in a Status column instead")
        if status := _status(row.values):
            row.values["status"] = status

    def identify(self) -> None:
        named = {row.values["event"] for row in self.good_rows() if "event" in row.values}
        if chosen := self.options.event:
            self._events = Names(Event, [chosen], Event.title)
            self.outcome.event = self._events.require(chosen, "event")
            for sample in self.outcome.samples:
                sample.pop("Event", None)
            if len(set(map(plain, named))) > 1:
                problem = f"names {len(named):,} events. Choose no event, or ignore the column to book all onto one"
                raise UserError(problem, field=self.table.heading("event"))
        elif "event" not in self.table.match:
            raise UserError("no column names the event; choose the event that this list is for")
        else:
            self._events = Names(Event, named, Event.title)
        self.each(self._find_event)
        self._people = directory.Companions(self, "person")
        statuses = Counter(row.values.get("status") for row in self.good_rows())
        for status in (Booking.WAITING, Booking.CANCELLED):
            self.outcome.note_number(f"Read as {status}, which gets no reminders", statuses[status], "row")
        if self.table.match.keys() & {"status", "confirmed"}:
            unstated = [row.number for row in self.good_rows() if "status" not in row.values]
            self.outcome.note_rows("No status is given, so a new booking is confirmed", unstated)

    def key(self, values: Values) -> Hashable:
        return values["event"], values["person"]

    def merge(self, first: Values, later: Values) -> None:
        """Someone with a refunded ticket and a valid one is coming, whichever is listed last."""
        statuses = [values["status"] for values in (first, later) if "status" in values]
        first |= later | first
        if statuses:
            first["status"] = min(statuses, key=list(Booking).index)

    def records_of(self, row: Row) -> Iterator[Values]:
        yield from self._people.records_of(row.values)
        yield {"type": "registration", **picked(row.values, "event", "person", "status")}

    def _find_event(self, row: Row) -> None:
        if not (cell := self.options.event or row.values.get("event")):
            raise UserError("is required", field="event")
        row.values["event"] = self._events.require(cell, "event", _ADVICE)


def _status(values: Values) -> Booking | None:
    """Some lists have a column to tick for each status."""
    confirmed, waiting, cancelled = (values.pop(name, None) for name in ("confirmed", "waiting", "cancelled"))
    if cancelled:
        return Booking.CANCELLED
    if "status" in values and (values["status"] == Booking.CANCELLED or not waiting):
        return Booking(values["status"])
    if waiting or confirmed is False:
        return Booking.WAITING
    return Booking.CONFIRMED if confirmed else None
