"""A registration together with its person, read plainly because there may be very many."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, select

from webapp.db import db
from webapp.db.bulk import among, chunks
from webapp.events.models import Event, Registration
from webapp.outbox import blocks
from webapp.outbox.kinds import KINDS
from webapp.people.models import Person, person_key


class Attendee(NamedTuple):
    id: int  # The registration's.
    event_id: int
    person_id: int
    status: str
    was: str | None
    changed_at: datetime
    revision: int
    announced: int
    owed: bool
    booked_revision: int
    told_revision: int | None
    own_uid: bool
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


def unreachable(ids: Iterable[int], kind: str) -> list[str]:
    """The keys of those among these registrations' people to whom this kind of mail would not go, as things stand."""
    query, found = select(Person.id, Person.email, Person.active).join_from(Registration, Person), []
    for chunk in chunks(ids):
        rows = db.session.connection().execute(query.where(among(Registration.id, chunk)))
        targets = [(person_key(person_id), email if active and email else "") for person_id, email, active in rows]
        blocked = blocks.on(targets)
        found += [one[0] for one in targets if not one[1] or blocks.stop_for(KINDS[kind], blocked.get(one, ()))]
    return found


def count_reachable(ids: Collection[int], kind: str) -> int:
    return len(ids) - len(unreachable(ids, kind))


def in_chunks(ids: Iterable[int]) -> Iterator[list[Attendee]]:
    for chunk in chunks(ids):
        yield load(among(Registration.id, chunk))


def events_of(attendees: Iterable[Attendee]) -> dict[int, Event]:
    ids = {attendee.event_id for attendee in attendees}
    return {event.id: event for event in db.session.scalars(select(Event).where(among(Event.id, ids)))}
