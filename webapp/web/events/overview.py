"""What is planned for an event and what went, counted in a few queries."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import func, select

from webapp.db import db
from webapp.db.bulk import among
from webapp.events import conditions, messages, times
from webapp.events.attendees import Attendee
from webapp.events.messages import MESSAGE, EventMessage
from webapp.events.models import Booking, Definition, Event, Registration, event_key
from webapp.events.reminders import REMINDER, all_definitions
from webapp.outbox.export import LISTED
from webapp.outbox.models import Notification, Status
from webapp.settings import Settings


class ReminderLine(NamedTuple):
    definition: Definition
    at: datetime | None
    counts: dict[str, int]
    why_none: str | None


class MessageLine(NamedTuple):
    message: EventMessage
    counts: dict[str, int]
    why_none: str | None


def by_lead_time(definitions: Iterable[Definition]) -> list[Definition]:
    return sorted(definitions, key=lambda one: (-timedelta(**{one.unit: one.amount}), one.id))


def bookings(event_ids: Iterable[int]) -> dict[int, Counter[str]]:
    columns = (Registration.event_id, Registration.status)
    query = select(*columns, func.count()).where(among(Registration.event_id, event_ids)).group_by(*columns)
    found: dict[int, Counter[str]] = defaultdict(Counter)
    for event_id, status, number in db.session.execute(query):
        found[event_id][status] = number
    return found


class Overview:
    def __init__(self, event: Event, settings: Settings, now: datetime) -> None:
        self.event, self.settings, self.now = event, settings, now
        self.bookings = bookings([event.id])[event.id]

    def reminders(self) -> list[ReminderLine]:
        counts, definitions = self._counts(REMINDER.name, "definition"), by_lead_time(all_definitions().values())
        shown = [one for one in definitions if one.published or one.id in self.event.definition_ids or one.id in counts]
        lines = [ReminderLine(one, times.reminder_time(self.event, one), counts[one.id], None) for one in shown]
        return [line._replace(why_none=self._why_no_reminder(line)) for line in lines]

    def messages(self) -> list[MessageLine]:
        query = select(EventMessage).where(EventMessage.event_id == self.event.id).order_by(EventMessage.id.desc())
        found = db.session.scalars(query).all()
        counts = self._counts(MESSAGE.name, "message") if found else {}
        stops = [None if one.released_at else messages.why_not(one, self.event, self.now) for one in found]
        return [MessageLine(one, counts[one.id], stop and stop.reason) for one, stop in zip(found, stops, strict=True)]

    def _counts(self, kind: str, key: str) -> dict[int, dict[str, int]]:
        rows = select(Notification.payload[key].as_integer().label("source"), Notification.status)
        mail = rows.where(LISTED, Notification.topic == event_key(self.event.id), Notification.kind == kind).subquery()
        grouped = db.session.execute(select(mail.c.source, mail.c.status, func.count()).group_by(*mail.c))
        found: dict[int, dict[str, int]] = defaultdict(dict)
        for source, status, number in sorted(grouped, key=lambda row: list(Status).index(row.status)):
            found[source][status] = number
        return found

    def _why_no_reminder(self, line: ReminderLine) -> str | None:
        if line.counts.keys() - {Status.CANCELLED} and line.at and line.at <= self.now:
            return None
        anyone = Attendee(0, self.event.id, 0, Booking.CONFIRMED, self.now, 0, 0, "", None, True, True, None, None)
        if unmet := conditions.first_unmet(
            conditions.Facts(self.settings, self.event, line.definition, anyone, self.now)
        ):
            return unmet.unmet
        if Status.SCHEDULED in line.counts:
            return None
        if line.at and line.at <= self.now:
            return "Its time has passed."
        if not self.bookings[Booking.CONFIRMED]:
            return "Nobody has a confirmed place yet."
        return "None is planned. “Why not?” beside a registration gives the reason."
