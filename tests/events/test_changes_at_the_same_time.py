"""Each thread has its own session and connection, as a process has."""

from tests.support.records import booking, crowd, edit, event, notice, person, registration
from tests.support.reminders import planned, run
from tests.support.together import together
from webapp.db import db
from webapp.outbox import drafts


def test_the_same_input_from_two_sides_is_queued_once(office):
    reports = together(office, *[lambda: office.apply(*booking(), notice())] * 2)
    assert sorted(report.new for report in reports) == [0, 4]
    assert (len(run(office)), len(planned(office))) == (2, 3)


def test_the_hash_alone_keeps_a_second_copy_out(office):
    def add():
        queued = drafts.add([drafts.Draft("notice", None, "person:1", {"notice": 1}, "", "zoe@example.org", "Hello")])
        db.session.commit()
        return len(queued)

    assert sorted(together(office, add, add)) == [0, 1]
    assert len(office.history()) == 1


def test_bookings_made_while_the_event_moves_are_reminded_for_its_new_time(office):
    office.apply(event(reminders=["2h"]), *map(person, crowd(5)))
    together(
        office,
        lambda: [office.apply(registration(guest)) for guest in crowd(5)],
        lambda: [office.apply(edit("event", "workshop", start=f"2027-06-0{day}T14:00")) for day in range(1, 6)],
    )
    assert planned(office) == ["2027-06-05T12:00"] * 5
