"""Which calendar entry a mail about a registration carries, so that the person's calendar follows each change."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from datetime import datetime

from sqlalchemy import func, select

from webapp.db import AnyRow, db
from webapp.db.bulk import among
from webapp.events import revisions
from webapp.events.attendees import Attendee
from webapp.events.models import Booking, Event, Registration
from webapp.events.revisions import Revision
from webapp.mail.calendar import Status, calendar_entry
from webapp.mail.mime.message import Attachment, Mailbox
from webapp.outbox.senders import SITE, SenderRow
from webapp.people.models import Person

_STATUSES: dict[str, Status] = {
    Booking.CONFIRMED: "confirmed",
    Booking.WAITING: "tentative",
    Booking.CANCELLED: "uninvited",
}
_STRONGEST_FIRST = list(_STATUSES)
# The first release added one registration's revision to the event's. That registration may since have been erased, so
# entries under the event's UID begin well above any that it can have reached.
_ABOVE_FIRST_RELEASE = 10_000


class Calendars:
    """The entries for one batch of mail."""

    def __init__(
        self,
        some: Collection[Attendee],
        details: Mapping[int, Revision],
        senders: Mapping[int, SenderRow],
        now: datetime,
    ) -> None:
        self._details, self._senders, self._now = details, senders, now
        # An event that has lost its date is withdrawn from calendars under the last date that it had.
        undated = [event_id for event_id, one in details.items() if one.number and not one.starts_at]
        known = [*(revisions.earlier(undated) if undated else ()), *details.values()]
        self._last_dated = {one.event_id: one for one in known if one.starts_at}
        self._sharers = _sharers([attendee for attendee in some if not attendee.own_uid])
        self._makers: dict[tuple[int, str], Callable[[Mailbox, str, int], Attachment]] = {}

    def entry(self, event: Event, attendee: Attendee) -> list[Attachment]:
        """One attachment, or none."""
        dated = self._last_dated.get(event.id)
        if not (attendee.email and dated) or dated.number < attendee.booked_revision:
            return []
        sharers = self._sharers.get(attendee.id, ())
        if any(_STRONGEST_FIRST.index(one.status) < _STRONGEST_FIRST.index(attendee.status) for one in sharers):
            return []  # The entry stands for someone else's place, which this mail must not weaken or cancel.
        if (key := (event.id, attendee.status)) not in self._makers:
            self._makers[key] = self._maker(event, attendee.status, dated)
        return [self._makers[key](Mailbox(attendee.name, attendee.email), *_uid_and_sequence(event, attendee))]

    def _maker(self, event: Event, status: str, dated: Revision) -> Callable[[Mailbox, str, int], Attachment]:
        assert dated.span
        return calendar_entry(
            stamp=self._now,
            title=event.title,
            start=dated.span[0],
            end=dated.span[1],
            location=self._details[event.id].place,
            description=event.description,
            url=event.join_link_for(status),
            organizer=self._senders[event.sender_id or SITE].mailbox,
            status="cancelled" if event.cancelled or not event.starts_at else _STATUSES[status],
        )


def _uid_and_sequence(event: Event, attendee: Attendee) -> tuple[str, int]:
    """Who shares the event's UID at an address can change, so its sequence depends on the event alone."""
    if attendee.own_uid:
        return f"{event.uid}-{attendee.id}", event.revision + attendee.revision
    return event.uid, _ABOVE_FIRST_RELEASE + event.revision + event.shared_revision


def _sharers(some: Collection[Attendee]) -> dict[int, list[AnyRow]]:
    """For each registration under its event's UID, the others that have this UID at the same address."""
    if not some:
        return {}
    query = select(Registration.id, Registration.event_id, Registration.status, Person.email)
    addresses = {spelled for one in some if one.email for spelled in (one.email, one.email.lower())}
    query = query.join_from(Registration, Person).where(
        among(Registration.event_id, {one.event_id for one in some}),
        ~Registration.own_uid,
        among(func.lower(Person.email), addresses),
    )
    at_address = defaultdict(list)
    for row in db.session.execute(query):
        at_address[row.event_id, row.email.lower()].append(row)
    return {
        one.id: [row for row in at_address[one.event_id, one.email.lower()] if row.id != one.id]
        for one in some
        if one.email
    }
