"""Telling an event's registrants that its time or venue has changed, or that it is cancelled."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from webapp.events import attendees, letters, times, unheard
from webapp.events.attendees import Attendee
from webapp.events.bookings import OVER
from webapp.events.conditions import ACTIVE, NOT_CANCELLED, NOT_STARTED, STILL_BOOKED
from webapp.events.models import Booking, Event, Registration
from webapp.mail.dates import format_when
from webapp.outbox.drafts import Draft
from webapp.outbox.kinds import Check, Kind, Letter, Mail, Stop, declare
from webapp.settings import Site

_SUPERSEDED = Stop("The event has changed again, and a later mail tells of it.", cause="superseded")


class Standing(NamedTuple):
    """What registrants rely on. Renaming a venue moves nobody, so its name is not compared."""

    time: tuple[str | None, str | None]
    place: tuple[str, str] | None
    cancelled: bool
    shown: dict[str, Any]


class News(NamedTuple):
    """One change to announce. Plain data, so that a large event's can wait for a worker."""

    kind: str
    event_id: int
    subject: str
    payload: dict[str, Any]


def standing(event: Event) -> Standing:
    end = times.last_moment(event)
    shown = {
        "start": event.starts_at and event.starts_at.isoformat(),
        "end": end and end.isoformat(),
        "zone": event.zone,
        "all_day": event.all_day,
        "venue": letters.place_of(event),
    }
    time = (times.start_key(event), end.isoformat() if end and not event.all_day else event.end)
    place = (event.venue.ref, event.venue.address) if event.venue else None
    return Standing(time, place, event.cancelled, shown)


def note_change(event: Event, before: Standing, now: datetime) -> News | None:
    """Raise the event's revision if it has really changed, and say what its registrants should hear."""
    after = standing(event)
    if after[:3] == before[:3]:
        return None
    event.revision, event.revised_at = event.revision + 1, now
    if event.has_started(now) or (event.cancelled and before.cancelled):
        return None
    payload = {"revision": event.revision, "reinstated": before.cancelled, **before.shown}
    if event.cancelled:
        return News(CANCELLED.name, event.id, f"Cancelled: {event.title}", payload)
    return News(CHANGED.name, event.id, f"Changed: {event.title}", payload)


def audience(event_id: int) -> list[int]:
    return attendees.ids_where(Registration.event_id == event_id, Registration.status != Booking.CANCELLED)


def drafts(news: News, registration_ids: Sequence[int]) -> Iterator[Draft]:
    for chunk in attendees.in_chunks(registration_ids):
        yield from (letters.draft(news.kind, news.subject, attendee, news.payload) for attendee in chunk)


def _review_changed(mails: Sequence[Mail], site: Site) -> Check:
    batch, known = letters.Batch(mails, site), unheard.last_known(mails)

    def check(mail: Mail, event: Event, attendee: Attendee) -> Letter | Stop:
        if event.cancelled:
            return NOT_CANCELLED.stop
        if event.has_started(batch.now):
            return NOT_STARTED.stop
        stop = _common_stop(mail, event, attendee)
        waiting = attendee.status == Booking.WAITING
        return stop or _with_old_values(batch.letter(event, attendee, waiting=waiting), known[mail.id], event)

    return batch.checking(check)


def _with_old_values(letter: Letter, was: dict[str, Any], event: Event) -> Letter | Stop:
    now = standing(event).shown
    if not was["reinstated"] and all(was[name] == value for name, value in now.items()):
        return Stop("The event has since been changed back.", cause="no longer true")
    old_when = ""
    if was["start"]:
        start, end = datetime.fromisoformat(was["start"]), was["end"] and datetime.fromisoformat(was["end"])
        old_when = format_when(start, was["zone"], letter.language or "en", all_day=was["all_day"], end=end)
    letter.values = {
        **letter.values,
        "old_when": "" if old_when == letter.values["when"] else old_when,
        "old_venue": "" if was["venue"] == now["venue"] else was["venue"],
        "reinstated": was["reinstated"],
    }
    return letter


def _review_cancelled(mails: Sequence[Mail], site: Site) -> Check:
    batch = letters.Batch(mails, site)

    def check(mail: Mail, event: Event, attendee: Attendee) -> Letter | Stop:
        if not event.cancelled:
            return Stop("The event is no longer cancelled.", cause="no longer true")
        stop = OVER if event.is_over(batch.now) else _common_stop(mail, event, attendee)
        return stop or batch.letter(event, attendee)

    return batch.checking(check)


def _common_stop(mail: Mail, event: Event, attendee: Attendee) -> Stop | None:
    if not attendee.active:
        return ACTIVE.stop
    if attendee.status == Booking.CANCELLED:
        return STILL_BOOKED.stop
    return _SUPERSEDED if event.announced > mail.payload["revision"] and not mail.resend_of_id else None


_OF_A_CHANGE = {
    "old_when": "The earlier time, if that changed",
    "old_venue": "The earlier venue, if that changed",
    "reinstated": "True if the event was cancelled and now takes place after all",
    "waiting": "True if the person is on the waiting list",
}
CHANGED = declare(Kind("event.changed", "Event changed", _review_changed, {None: letters.VARIABLES | _OF_A_CHANGE}))
CANCELLED = declare(Kind("event.cancelled", "Event cancelled", _review_cancelled, {None: letters.VARIABLES}))
