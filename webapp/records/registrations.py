"""Records of registrations."""

from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import BeforeValidator
from sqlalchemy import select

from webapp import fields
from webapp.db import db
from webapp.db.bulk import among
from webapp.events import bookings
from webapp.events.models import Booking, Event, Registration, event_key
from webapp.people.models import Person
from webapp.records.base import Record
from webapp.records.change import Change

AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


class RegistrationRecord(Record):
    type_name = "registration"
    needs = ("events",)
    refs = {"event": Event, "person": Person}

    event: fields.Ref
    person: fields.Ref
    status: Annotated[Booking, AnyCase] = Booking.CONFIRMED

    @classmethod
    def preload(cls, records: Sequence[Self], change: Change) -> None:
        super().preload(records, change)
        pairs = [(change.find(Event, record.event), change.find(Person, record.person)) for record in records]
        known = {(event.id, person.id): (event, person) for event, person in pairs if event and person}
        if not known:
            return
        query = select(Registration).where(among(Registration.person_id, {person_id for _, person_id in known}))
        for found in db.session.scalars(query):
            if pair := known.get((found.event_id, found.person_id)):
                change.cache[Registration, *pair] = found

    def apply(self, change: Change) -> None:
        event, person = change.require(Event, self.event, "event"), change.require(Person, self.person, "person")
        if registration := change.cache.get((Registration, event, person)):
            if earlier := change.update(registration, self.given("event", "person")):
                _took_status(registration, earlier["status"], change)
            return
        registration = Registration(event=event, person=person, status=self.status, created_at=change.now, revision=0)
        registration.booked_revision, registration.own_uid = event.revision, True
        change.cache[Registration, event, person] = registration
        change.add(registration)
        change.report.new += 1
        _took_status(registration, None, change)


def _took_status(registration: Registration, was: str | None, change: Change) -> None:
    if registration.owed:  # They never heard of the status that this one replaces.
        was = registration.was
    registration.changed_at, registration.was = change.now, was
    status, revision = registration.status, registration.revision + 1
    registration.revision = revision
    if not registration.own_uid:
        registration.event.shared_revision += 1
    is_news = not bookings.why_pointless(registration.event, status, change.now)
    registration.owed = change.notify and not is_news
    if change.notify:
        registration.announced = revision

    def follow_up() -> None:
        change.replan.registrations.add(registration.id)
        if is_news and change.notify:
            change.send(bookings.draft(registration, status, revision, was, change.now))
        elif is_news:
            change.withhold(event_key(registration.event_id), 1)

    change.after_flush(follow_up)
