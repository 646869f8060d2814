"""Records of messages to an event's attendees, and their release when their time comes."""

from base64 import b64decode
from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from webapp import audit, fields
from webapp.accounts.permissions import COMMAND_LINE
from webapp.db import db
from webapp.db.bulk import chunks
from webapp.errors import UserError
from webapp.events import attendees, messages, times
from webapp.events.messages import MOST_BYTES_IN_ALL, MOST_FILE_BYTES, EventMessage
from webapp.events.models import Booking, Event, event_key
from webapp.jobs import background
from webapp.outbox import drafts
from webapp.records.apply import changing
from webapp.records.base import Record
from webapp.records.change import Change
from webapp.records.events import Moment
from webapp.records.fan_out import MOST_IN_A_PAGE
from webapp.records.registrations import AnyCase

_RELEASE = "release a message"


def _base64_file(text: str) -> str:
    try:
        size = len(b64decode(text, validate=True))
    except ValueError:
        raise ValueError("must be the file's bytes in base64") from None
    if size > MOST_FILE_BYTES:
        raise ValueError(f"is larger than {MOST_FILE_BYTES // 10**6} MB; put a link to it in the text")
    return text


class EventMessageRecord(Record):
    type_name = "event_message"
    needs = ("events",)
    refs = {"ref": EventMessage, "event": Event}

    ref: fields.Ref
    event: fields.Ref = ""
    audience: Annotated[Literal["confirmed", "waiting"], AnyCase] = "confirmed"
    subject: fields.Title = ""
    text: fields.FilledText = ""
    send_at: Moment = None
    attachment_name: Annotated[fields.Title | None, fields.OrNone] = None
    attachment: Annotated[Annotated[str, AfterValidator(_base64_file)] | None, fields.OrNone] = None
    withdrawn: bool = False

    def apply(self, change: Change) -> None:
        existing = change.find(EventMessage, self.ref)
        if not (existing or self.event):
            raise UserError("is required for a new message", field="event")
        event = existing.event if existing and not self.event else change.require(Event, self.event, "event")
        values = self._values(event)
        changed = {name for name, value in values.items() if not existing or getattr(existing, name) != value}
        if existing:
            _check_still_open(existing, changed)
        if "send_at" in changed and values["send_at"] and values["send_at"] <= change.now:
            raise UserError("has already passed; leave it empty to send the message now", field="send_at")
        defaults = {"subject": ..., "text": ..., "audience": Booking.CONFIRMED, "withdrawn": False}
        origin = {"author": change.actor.name, "created_at": change.now, "knew_cancelled": event.cancelled}
        message, _ = change.save(EventMessage, self.ref, values, **defaults, **origin)
        if changed & {"event", "send_at"}:
            message.after_end = event.is_over(message.send_at or change.now)
        if changed:
            change.flush()
            _follow_up(message, change)

    def _values(self, event: Event) -> dict[str, Any]:
        values = self.given() | {"event": event}
        if self.send_at:
            values["send_at"] = times.exact(self.send_at, event.zone, "send_at")
        if self.attachment:
            values["attachment"] = b64decode(self.attachment)
        return values


def _check_still_open(message: EventMessage, changed: set[str]) -> None:
    if changed and message.withdrawn:
        raise UserError("this message was withdrawn; give a new one its own ref", field="ref")
    if changed - {"withdrawn"} and message.released_at:
        raise UserError("this message has gone out and can only be withdrawn; give a new one its own ref", field="ref")


def _follow_up(message: EventMessage, change: Change) -> None:
    if message.withdrawn:
        messages.withdraw_mail(message)
        audit.record(change.actor.name, "message withdrawn", message.subject, about=event_key(message.event_id))
        return
    audience = messages.audience(message.event_id, message.audience)
    _check_attachment(message, len(audience))
    change.replan.mailed.add(message.event_id)
    if message.send_at:
        background.add(_RELEASE, due_at=message.send_at, message_id=message.id)
        return
    message.released_at = change.now
    if not change.notify:
        change.withhold(event_key(message.event_id), len(audience))
    elif change.in_page and len(audience) > MOST_IN_A_PAGE:
        background.add(messages.DRAFT, message_id=message.id, registration_ids=audience)
        change.report.deferred = True
        change.report.mails += attendees.count_reachable(audience, messages.MESSAGE.name)
    else:
        _send(message, audience, change)


def _check_attachment(message: EventMessage, recipients: int) -> None:
    if bool(message.attachment) != bool(message.attachment_name):
        raise UserError("needs both a name and some content", field="attachment")
    if len(message.attachment or b"") * recipients > MOST_BYTES_IN_ALL:
        most = MOST_BYTES_IN_ALL // recipients // 1000
        problem = f"is too large for {recipients:,} people, who can be sent {most:,} kB; put a link to it in the text"
        raise UserError(problem, field="attachment")


def _send(message: EventMessage, registration_ids: list[int], change: Change) -> None:
    for chunk in chunks(messages.drafts_for(message, registration_ids)):
        for draft in chunk:
            change.send(draft)
        change.store_mail()


@background.handler(messages.DRAFT)
def _draft(message_id: int, registration_ids: list[int]) -> None:
    with changing(COMMAND_LINE) as change:
        if (message := db.session.get(EventMessage, message_id)) and not message.withdrawn:
            _send(message, registration_ids, change)


@background.handler(_RELEASE)
def _release(message_id: int) -> None:
    """Its mail is timed mail, which the task takes. A message that was given a new time has a job for that too."""
    with changing(COMMAND_LINE) as change:
        message = db.session.get(EventMessage, message_id)
        if message and not (message.withdrawn or message.released_at) and (message.send_at or change.now) <= change.now:
            message.released_at = change.now
            drafts.add(messages.drafts_for(message, messages.audience(message.event_id, message.audience)))
