"""How each message to an event's attendees stands for one of them, whether or not it has a row."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import select

from webapp.db import db
from webapp.events import messages
from webapp.events.messages import MESSAGE, WITHDRAWN, EventMessage
from webapp.events.models import Booking
from webapp.explain import why_stuck
from webapp.explain.answer import Check, Item, State
from webapp.explain.why_absent import SAME_SAVE, Absent
from webapp.explain.why_mail import PURGED
from webapp.outbox.models import Notification

MOST_MESSAGES = 50


def items(mails: Sequence[Notification], known: dict[int, Item], absent: Absent) -> list[Item]:
    query = select(EventMessage).where(EventMessage.event_id == absent.event.id).order_by(EventMessage.id.desc())
    found = []
    for message in db.session.scalars(query.limit(MOST_MESSAGES)).all()[::-1]:
        rows = [known[mail.id] for mail in mails if mail.kind == MESSAGE.name and mail.payload["message"] == message.id]
        found += [replace(item, label=f"Message: {message.subject}") for item in rows or [_missing(message, absent)]]
    return found


def _missing(message: EventMessage, absent: Absent) -> Item:
    attendee, at = absent.attendee, message.released_at
    if at is None:
        return _unreleased(message, absent)
    if absent.booked_at > at:
        return Item("", State.NOT_DUE, [Check("booked later", "The message went out before this booking.")], at=at)
    if attendee.changed_at > at:
        text = f"The message went to {_audience(message)} at the time, and this booking has changed since."
        return Item("", State.NOT_DUE, [Check("changed later", text)], at=at)
    if attendee.status != message.audience:
        return Item("", State.NOT_DUE, [_for_others(message, absent)], at=at)
    if message.withdrawn:
        return Item("", State.NO_RECORD, [Check(str(WITHDRAWN.cause), WITHDRAWN.reason)], at=at)
    if waiting := absent.unfinished_job(messages.DRAFT, "", message_id=message.id):
        return waiting
    if not message.send_at and (quiet := absent.withheld_since(at)) and quiet.at - at < SAME_SAVE:
        return absent.quietly("", "message", at, quiet)
    return Item("", State.PURGED, [PURGED], at=at)


def _unreleased(message: EventMessage, absent: Absent) -> Item:
    asking, at = absent.asking, message.send_at or message.created_at
    if message.withdrawn:
        return Item("", State.NOT_DUE, [Check(str(WITHDRAWN.cause), WITHDRAWN.reason)], at=at)
    if absent.attendee.status != message.audience:
        return Item("", State.NOT_DUE, [_for_others(message, absent)], at=at)
    if stop := messages.why_not(message, absent.event, asking.now):
        return Item("", State.WILL_NOT_GO, [absent.of_event(stop)], at=at)
    due = at <= asking.now
    held = why_stuck.of_sender(asking, absent.event.sender_id, due=due) + why_stuck.of_task(asking, due=due)
    if due:
        return Item(
            "", State.STUCK if held else State.WAITING, held, f"It has been due since {asking.time(at)}.", at=at
        )
    text = f"It is due on {asking.time(at)}, to {_audience(message)} then."
    return Item("", State.WILL_WAIT if held else State.PLANNED, held, text, at=at)


def _for_others(message: EventMessage, absent: Absent) -> Check:
    return Check(
        "other audience", f"The message is only for {_audience(message)}.", f"registration:{absent.attendee.id}"
    )


def _audience(message: EventMessage) -> str:
    return "those with a confirmed place" if message.audience == Booking.CONFIRMED else "those on the waiting list"
