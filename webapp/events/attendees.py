"""A registration together with its person, read plainly because there may be very many."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, select

from webapp.db import db
from webapp.db.bulk import among, chunks
from webapp.events.models import Event, Registration
from webapp.outbox import blocks
from webapp.people.models import Person


class Attendee(NamedTuple):
    id: int  # The registration's.
    event_id: int
    person_id: int
    status: str
    changed_at: datetime
    revision: int
    announced: int
    name: str
    email: str | None
    active: bool
    verified: bool
    language: str | None
    timezone: str | None


_COLUMNS = [getattr(Registration if hasattr(Registration, name) else Person, name) for name in Attendee._fields]


def load(*conditions: ColumnElement[bool]) -> list[Attendee]:
    query = select(*_COLUMNS).join_from(Registration, Person).where(*conditions).order_by(Registration.id)
    return list(map(Attendee._make, db.session.connection().execute(query).all()))


def ids_where(*conditions: ColumnElement[bool]) -> list[int]:
    return list(db.session.scalars(select(Registration.id).where(*conditions).order_by(Registration.id)))


def count_reachable(ids: Iterable[int], kind: str) -> int:
    query = select(Person.email).join_from(Registration, Person).where(Person.active)
    addresses = (db.session.scalars(query.where(among(Registration.id, chunk))).all() for chunk in chunks(ids))
    return sum(blocks.count_passing([(kind, address) for address in some if address]) for some in addresses)


def in_chunks(ids: Iterable[int]) -> Iterator[list[Attendee]]:
    for chunk in chunks(ids):
        yield load(among(Registration.id, chunk))


def events_of(attendees: Iterable[Attendee]) -> dict[int, Event]:
    ids = {attendee.event_id for attendee in attendees}
    return {event.id: event for event in db.session.scalars(select(Event).where(among(Event.id, ids)))}
