"""What every mail about an event has in common: its data, its variables and its calendar entry."""

from collections.abc import Callable, Sequence
from typing import Any
from zoneinfo import ZoneInfo

from webapp import clock
from webapp.db.bulk import among
from webapp.events import attendees, revisions, times
from webapp.events.attendees import Attendee
from webapp.events.calendars import Calendars
from webapp.events.models import Event, Registration, event_key
from webapp.events.revisions import Revision
from webapp.mail.dates import format_when
from webapp.outbox import senders
from webapp.outbox.composing.templates import language_for
from webapp.outbox.drafts import Draft
from webapp.outbox.kinds import Check, Content, NotificationRow, Stop
from webapp.people.models import person_key
from webapp.settings import Site

VARIABLES = {
    "title": "The event's title",
    "when": "Its date and time, in its own zone; empty if it has no date yet",
    "your_time": "The same moment in the recipient's zone, if that differs",
    "venue": "The venue's name",
    "address": "The venue's address",
    "description": "The event's description",
    "join_link": "The joining link, for those whose place is confirmed",
}
_GONE = Stop("The registration no longer exists.")


class Batch:
    """The current data for a batch of mail about registrations."""

    def __init__(self, mails: Sequence[NotificationRow], site: Site) -> None:
        found = attendees.load(among(Registration.id, {mail.payload["registration"] for mail in mails}))
        self.site, self.now = site, clock.now()
        self.attendees = {attendee.id: attendee for attendee in found}
        self.events = attendees.events_of(found)
        self.details = {event_id: Revision.of(event) for event_id, event in self.events.items()}
        self._expiry = {event_id: event.mail_expires_at for event_id, event in self.events.items()}
        self.claims = {mail.claim for mail in mails if mail.claim}  # A check that only looks ahead has none.
        revisions.note_claims(self.events.values(), self.claims)
        self._calendars = Calendars(found, self.details, senders.load(site), self.now)
        # Most of a batch differs only in name and address, so the rest is worked out once.
        self._shared: dict[tuple[object, ...], dict[str, object]] = {}

    def checking(self, check: Callable[[NotificationRow, Event, Attendee], Content | Stop]) -> Check:
        def check_mail(mail: NotificationRow) -> Content | Stop:
            attendee = self.attendees.get(mail.payload["registration"])
            return check(mail, self.events[attendee.event_id], attendee) if attendee else _GONE

        return check_mail

    def language_of(self, attendee: Attendee) -> str:
        return language_for(attendee.language, self.site)

    def content(self, event: Event, attendee: Attendee, **more: object) -> Content:
        language = self.language_of(attendee)
        key = (attendee.event_id, attendee.status, attendee.timezone, language)
        if key not in self._shared:
            self._shared[key] = _values(event, attendee, language)
        entry = self._calendars.entry(event, attendee)
        values, expires_at = self._shared[key] | more, self._expiry[attendee.event_id]
        return Content(attendee.name, attendee.email, values, language, attachments=entry, expires_at=expires_at)


def draft(kind: str, subject: str, attendee: Attendee, payload: dict[str, Any], **more: Any) -> Draft:
    topic, recipient = event_key(attendee.event_id), person_key(attendee.person_id)
    payload = {"registration": attendee.id, **payload}
    to = attendee.name, attendee.email
    return Draft(kind, topic, recipient, payload, *to, subject, expects_stop=not attendee.active, **more)


def when(event: Event, zone: str, language: str) -> str:
    if event.starts_at is None:
        return ""
    return format_when(event.starts_at, zone, language, all_day=event.all_day, end=times.last_moment(event))


def _values(event: Event, attendee: Attendee, language: str) -> dict[str, object]:
    return {
        "title": event.title,
        "when": when(event, event.zone, language),
        "your_time": _their_time(event, attendee, language),
        "venue": event.venue.name if event.venue else "",
        "address": event.venue.address if event.venue else "",
        "description": event.description,
        "join_link": event.join_link_for(attendee.status),
    }


def _their_time(event: Event, attendee: Attendee, language: str) -> str:
    if not attendee.timezone or event.all_day:
        return ""
    theirs, its = ZoneInfo(attendee.timezone), ZoneInfo(event.zone)
    moments = filter(None, (event.starts_at, event.over_at))
    differs = any(at.astimezone(theirs).utcoffset() != at.astimezone(its).utcoffset() for at in moments)
    return when(event, attendee.timezone, language) if differs else ""
