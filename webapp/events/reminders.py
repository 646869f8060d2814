"""The reminder as a kind of notification: what identifies one, and its check before sending."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import select

from webapp.db import db
from webapp.db.bulk import among
from webapp.events import letters, times
from webapp.events.attendees import Attendee
from webapp.events.conditions import Facts, first_unmet
from webapp.events.models import Definition, Event
from webapp.outbox.drafts import dedup_key
from webapp.outbox.kinds import Check, Kind, Letter, Mail, Stop, declare
from webapp.outbox.models import Notification, Status
from webapp.settings import Site

MOVED = Stop("The event has moved since this reminder was planned.", cause="event moved")
SUPERSEDED = Stop("A later reminder was due by then, and only the last is sent.", cause="superseded")


def identity(event: Event, definition: Definition) -> dict[str, Any]:
    """With the registration, this is what makes a reminder the same one."""
    return {"definition": definition.id, "start": times.start_key(event)}


def all_definitions() -> dict[int, Definition]:
    return {definition.id: definition for definition in db.session.scalars(select(Definition))}


def why_not(facts: Facts, planned_start: str | None) -> Stop | None:
    """The reason that a planned reminder has stopped being valid, if it has."""
    if unmet := first_unmet(facts):
        return unmet.stop
    return None if planned_start == times.start_key(facts.event) else MOVED


def _review(mails: Sequence[Mail], site: Site) -> Check:
    batch, definitions = letters.Batch(mails, site), all_definitions()
    superseded = _superseded(mails, batch, definitions)

    def check(mail: Mail, event: Event, attendee: Attendee) -> Letter | Stop:
        facts = Facts(site.settings, event, definitions[mail.payload["definition"]], attendee, batch.now)
        # A resend is written from current data, so it is for the start that the event has now.
        planned_start = times.start_key(event) if mail.resend_of_id else mail.payload["start"]
        stop = why_not(facts, planned_start) or (SUPERSEDED if mail.id in superseded else None)
        return stop or batch.letter(event, attendee)

    return batch.checking(check)


def _superseded(mails: Sequence[Mail], batch: letters.Batch, definitions: dict[int, Definition]) -> set[int]:
    """Those with a later reminder that is due too, or has gone. What a person asks for is sent regardless."""
    passed = {event.id: _passed(event, definitions, batch.now) for event in batch.events.values()}
    later: list[tuple[bytes, int]] = []
    for mail in mails:
        attendee = batch.attendees.get(mail.payload["registration"])
        order = passed[attendee.event_id] if attendee and not (mail.requested_by or mail.resend_of_id) else []
        if (own := mail.payload["definition"]) in order:
            for other in order[order.index(own) + 1 :]:
                later.append(
                    (dedup_key(mail.kind, mail.topic, mail.recipient, mail.payload | {"definition": other}), mail.id)
                )
    if not later:
        return set()
    query = select(Notification.dedup_key).where(among(Notification.dedup_key, {key for key, _ in later}))
    existing = set(db.session.scalars(query.where(Notification.status != Status.CANCELLED)))
    return {mail_id for key, mail_id in later if key in existing}


def _passed(event: Event, definitions: dict[int, Definition], now: datetime) -> list[int]:
    """The event's definitions whose time has come, earliest first."""
    moments = ((times.reminder_time(event, definitions[chosen]), chosen) for chosen in event.definition_ids)
    return [chosen for _, chosen in sorted((at, chosen) for at, chosen in moments if at and at <= now)]


REMINDER = declare(
    Kind("event.reminder", "Event reminder", _review, {None: letters.VARIABLES}, optional=True, once=True)
)
