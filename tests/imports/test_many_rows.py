"""Past a hundred rows, they are written in another way, which must store the same."""

from sqlalchemy import delete

from tests.support.imports import counts, load, stored
from tests.support.records import booking, crowd, edit, event, notice, person, registration, user
from webapp.cases.models import Case
from webapp.db import db
from webapp.events.models import Event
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


def test_many_new_rows_keep_their_links_defaults_and_later_edits(office):
    office.apply(user(), edit("case", "old", title="Old"))
    made = [edit("venue", "hall", name="Hall"), event(venue="hall")]
    for name in crowd(50):
        made += [person(name), registration(name), edit("case", name, title="Visa", client=name, staff=["ines"])]
    later = [edit("case", "old", client="guest1"), edit("person", "guest2", name="Two"), notice("guest3")]
    office.apply(*made, *later, edit("message", "m1", case="guest4", author="client", text="Hello"))
    cases = stored(Case, "ref", "client", "staff", "uid")
    assert {ref: client.ref for ref, client, _, _ in cases} == {"old": "guest1", **{name: name for name in crowd(50)}}
    assert (sum(len(staff) for _, _, staff, _ in cases), len({uid for *_, uid in cases})) == (50, 51)
    assert (office.get(Event, "workshop").venue.ref, office.get(Person, "guest2").name) == ("hall", "Two")
    assert len(office.history(kind="event.reminder")) == 150
    assert [len(office.history(kind=kind, status="queued")) for kind in ("registration.confirmed", "notice")] == [50, 1]
    assert office.apply(person("after")).new == 1
