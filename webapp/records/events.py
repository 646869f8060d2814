"""Records of events, venues and reminder definitions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field
from sqlalchemy import ColumnElement, select

from webapp import audit, fields
from webapp.db import db
from webapp.errors import UserError
from webapp.events import revisions, times
from webapp.events.models import Definition, Event, Venue, event_key
from webapp.events.revisions import Revision
from webapp.outbox import due
from webapp.outbox.senders import Sender
from webapp.records.base import Record
from webapp.records.change import Change

Moment = Annotated[Annotated[str, AfterValidator(lambda text: times.parse(text).isoformat())] | None, fields.OrNone]
_LONGEST_OFFSET = {"days": 3650, "hours": 87_600, "minutes": 525_600}


class EventRecord(Record):
    type_name = "event"
    needs = ("events",)
    refs = {"ref": Event, "venue": Venue, "sender": Sender}

    ref: fields.Ref
    title: fields.Title = ""
    start: Moment = None
    end: Moment = None
    description: fields.Text = ""
    join_link: fields.OptionalLink = None
    timezone: fields.OptionalZone = None
    venue: fields.OptionalRef = None
    sender: fields.OptionalRef = None
    cancelled: bool = False
    reminders_on: bool = True
    reminders: Annotated[list[fields.Ref], Field(max_length=50)] = Field(default_factory=list)

    def apply(self, change: Change) -> None:
        values = self._values(change)
        if event := change.find(Event, self.ref):
            with watching([event], change):
                earlier = change.update(event, values)
            times.check(event, set(earlier))
            if "sender" in earlier:
                detail = " → ".join(one.label if one else "the site's own" for one in (earlier["sender"], event.sender))
                change.after_flush(
                    lambda: audit.record(change.actor.name, "sender chosen", detail, about=event_key(event.id))
                )
                change.after_flush(lambda: change.replan.mailed.add(event.id))
                due.note(change.now)  # Mail that the earlier sender's account held back may be able to go now.
            if earlier.keys() - {"sender"}:
                change.after_flush(lambda: change.replan.events.add(event.id))
            return
        published = [definition.id for definition in _definitions(change) if definition.published]
        defaults = {"title": ..., "cancelled": False, "revision": 0, "definition_ids": published}
        created, _ = change.save(Event, self.ref, values, **defaults)
        times.place(created, change.settings)
        times.check(created, set(values))

    def _values(self, change: Change) -> dict[str, Any]:
        values = self.given("reminders")
        if self.venue:
            values["venue"] = change.require(Venue, self.venue, "venue")
        if self.sender:
            values["sender"] = change.require(Sender, self.sender, "sender")
        if "reminders" in self.model_fields_set:
            values["definition_ids"] = sorted({_definition_id(name, change) for name in self.reminders})
        return values


class VenueRecord(Record):
    type_name = "venue"
    needs = ("events",)
    refs = {"ref": Venue}

    ref: fields.Ref
    name: fields.Title = ""
    address: fields.Line = ""
    timezone: fields.OptionalZone = None

    def apply(self, change: Change) -> None:
        venue, values = change.find(Venue, self.ref), self.given()
        if venue is None or all(getattr(venue, name) == value for name, value in values.items()):
            change.save(Venue, self.ref, values, name=..., address="")
            return
        with watching(events_where(Event.venue == venue, change), change):
            change.update(venue, values)


class DefinitionRecord(Record):
    type_name = "definition"
    needs = ("events",)
    refs = {"ref": Definition}

    ref: fields.Ref
    name: fields.Title = ""
    amount: Annotated[fields.Whole, Field(ge=1)] = 1
    unit: Literal["days", "hours", "minutes"] = "days"
    published: bool = True

    def apply(self, change: Change) -> None:
        definition, earlier = change.save(Definition, self.ref, self.given(), name=self.ref, amount=..., unit=...)
        if definition.amount > (most := _LONGEST_OFFSET[definition.unit]):
            definition.amount = most  # A preview goes on after an error, and must be able to store the row.
            raise UserError(f"must be at most {most:,} {definition.unit}", field="amount")
        change.flush()
        change.cache.pop(_DEFINITIONS, None)
        change.replan.everything |= bool(earlier)


def events_where(condition: ColumnElement[bool], change: Change) -> Sequence[Event]:
    change.flush()
    return db.session.scalars(select(Event).where(condition)).all()


@contextmanager
def watching(events: Sequence[Event], change: Change) -> Iterator[None]:
    """Around anything that may change these events: afterwards their registrants are told and reminded anew."""
    before = [Revision.of(event) for event in events]
    ends = [event.over_at for event in events]
    yield
    for event, was, over_at in zip(events, before, ends, strict=True):
        times.place(event, change.settings)
        revised = not Revision.of(event).is_like(was)
        if revised or (event.starts_at, event.zone) != (was.starts_at, was.zone):
            change.flush()
            change.replan.events.add(event.id)
        if (event.starts_at, event.over_at) != (was.starts_at, over_at):
            change.flush()
            change.replan.moved.add(event.id)
        if revised:
            revisions.replace(event, was, change.now)
            change.replan.revised.add(event.id)


_DEFINITIONS = ("definitions",)


def _definitions(change: Change) -> list[Definition]:
    if _DEFINITIONS not in change.cache:
        change.cache[_DEFINITIONS] = list(db.session.scalars(select(Definition).order_by(Definition.id)))
    found: list[Definition] = change.cache[_DEFINITIONS]
    return found


def _definition_id(name: str, change: Change) -> int:
    known = _definitions(change)
    by_name = {each.name.lower(): each.id for each in known} | {each.ref.lower(): each.id for each in known}
    if found := next((each.id for each in known if each.ref == name), None) or by_name.get(name.lower()):
        return found
    choices = ", ".join(each.ref for each in known)
    raise UserError(f"there is no reminder definition {name!r}; there are {choices}", field="reminders")
