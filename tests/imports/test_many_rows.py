"""Past a hundred rows, SQLite is written to in another way, which must store the same."""

from sqlalchemy import delete

from tests.support.imports import counts, load, stored
from tests.support.records import booking
from webapp.db import db
from webapp.outbox.models import Notification
from webapp.people.models import Person

LIST = "name,email\n" + "".join(f"Guest {number},guest{number}@example.org\n" for number in range(600))


def test_many_reminders_are_stored_like_few_and_are_sent(office):
    office.apply(*booking(), notify=False)
    assert load("registrations", LIST, event="workshop").reminders == 1800
    assert counts(load("registrations", LIST, event="workshop")) == (0, 0, 600)
    shared = stored(Notification, "kind", "topic", "status", "due_at", "next_attempt_at", "needs_link", "attempts_used")
    assert (len(shared), set(shared)) == (1803, set(shared[:3]))
    office.move_to("2027-04-26T14:01Z")
    office.tick()
    assert len(office.smtp.received) == 100


def test_the_id_of_a_removed_person_is_not_given_again(office):
    load("people", "email\ngone@example.org")
    [(gone,)] = stored(Person, "id")
    db.session.execute(delete(Person))
    db.session.commit()
    load("people", LIST)
    assert min(stored(Person, "id")) > (gone,)
