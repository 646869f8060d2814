"""An import holds up no other change, and the result is as if it had come after all that it overlapped."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

from tests.support.imports import bookings, counts, load, people, refusals, stored
from tests.support.records import booking, crowd, edit, event, notice, person, registration, user
from tests.support.reminders import planned, run
from tests.support.services import wait_until
from tests.support.together import together
from webapp.accounts.permissions import COMMAND_LINE
from webapp.cases.models import Case, Message
from webapp.db import db
from webapp.erasure.removal import erase
from webapp.events.models import Event
from webapp.outbox import drafts
from webapp.outbox.kinds import Stop
from webapp.outbox.models import Notification
from webapp.people.models import Person
from webapp.records import conflicts, optimistic

LIST = "name,email\nZoe,zoe@example.org\nBo,bo@example.org"
MOVE = edit("event", "workshop", start="2027-06-05T14:00")
MOVED = "2027-06-05T12:00"


@pytest.fixture
def meanwhile(office, monkeypatch):
    """Has another thread act once the import has written its rows. Gives a list that grows with each attempt."""
    attempts, acts, finish = [], [], optimistic.finish

    def in_context(action):
        with office.app.app_context():
            return action()

    def is_blocked():
        waiting = text("SELECT count(*) FROM pg_locks WHERE NOT granted")
        return db.engine.name == "postgresql" and in_context(lambda: db.session.scalar(waiting))

    def arrange(*records, action=None, times=1):
        def finish_and_pause(change):
            finish(change)
            db.session.flush()
            attempts.append(change)
            if len(attempts) <= times:
                acts.append(act := pool.submit(in_context, action or (lambda: office.apply(*records))))
                wait_until(lambda: act.done() or is_blocked(), what="the other change")

        monkeypatch.setattr(optimistic, "finish", finish_and_pause)
        return attempts

    monkeypatch.setattr(optimistic, "_PAUSE_SECONDS", 0.05)
    with ThreadPoolExecutor(1) as pool:
        yield arrange
    for act in acts:
        act.result()


@pytest.mark.parametrize("preview", [True, False])
def test_unrelated_changes_and_other_bookings_neither_wait_nor_disturb_it(office, meanwhile, preview):
    office.apply(event(reminders=["2h"]))
    attempts = meanwhile(person("cy"), registration("cy"), notice("cy"), event("fair", title="Fair"), user())
    outcome = load("registrations", LIST, event="workshop", preview=preview)
    assert (counts(outcome), outcome.reminders, len(attempts)) == ((2, 0, 0), 2, 1)
    assert len(bookings()) == len(planned(office)) == (1 if preview else 3)


def test_bookings_imported_while_the_event_moves_are_told_and_reminded_of_its_new_time(office, meanwhile):
    office.apply(event(reminders=["2h"]))
    meanwhile(MOVE)
    load("registrations", LIST, event="workshop", notify=True)
    assert planned(office) == [MOVED] * 2
    assert run(office) == ["Registration confirmed: Spring workshop"] * 2
    assert all("June" in mail.text for mail in office.smtp.received)


def test_a_booking_made_while_an_import_moves_the_event_is_told_and_reminded(office, meanwhile):
    office.apply(event(reminders=["2h"]))
    meanwhile(action=lambda: office.apply(person(), registration(), notify=False))
    assert load("events", "ref,start\nworkshop,2027-06-05 14:00", notify=True).mails == 1
    assert (planned(office), run(office)) == ([MOVED], ["Changed: Spring workshop"])


@pytest.mark.parametrize("preview", [True, False])
def test_it_gives_way_to_a_cancellation_that_needs_its_rows(office, meanwhile, preview):
    office.apply(*booking(), person("bo"), registration("bo", status="waiting"))
    run(office)
    meanwhile(edit("event", "workshop", cancelled=True))
    outcome = load("registrations", "person,status\nbo,confirmed", event="workshop", preview=preview)
    wait_until(lambda: office.get(Event, "workshop").cancelled, what="the cancellation")
    assert (outcome.changed, planned(office)) == (1, [])
    assert run(office) == ["Cancelled: Spring workshop"] * 2


@pytest.mark.parametrize("importing_the_person", [True, False])
def test_a_person_who_becomes_active_as_the_event_moves_is_reminded(office, meanwhile, importing_the_person):
    office.apply(person(active=False), event(reminders=["2h"]), registration())
    meanwhile(MOVE if importing_the_person else edit("person", "zoe", active=True))
    load(
        *(
            ("people", "ref,active\nzoe,yes")
            if importing_the_person
            else ("events", "ref,start\nworkshop,5.6.2027 14:00")
        )
    )
    assert planned(office) == [MOVED]


def test_someone_who_is_added_and_booked_on_both_sides_has_no_twin(office, meanwhile):
    office.apply(event(reminders=["2h"]))
    meanwhile(person(), registration())
    assert counts(load("registrations", LIST, event="workshop")) == (1, 0, 1)
    assert len(people()) == len(bookings()) == len(planned(office)) == 2


def test_someone_can_be_erased_meanwhile(office, meanwhile):
    office.apply(person(), event())
    zoe = office.get(Person, "zoe").id
    meanwhile(action=lambda: erase(zoe, COMMAND_LINE))
    assert "there is no person 'zoe'" in refusals("registrations", "person\nzoe", event="workshop")[0]
    assert office.history() == []


def test_a_change_of_client_hides_what_the_earlier_one_wrote_meanwhile(office, meanwhile):
    office.apply(
        person(), person("bo"), user(), user("karl"), edit("case", "visa", title="Visa", client="zoe", staff=["ines"])
    )
    meanwhile(edit("message", "m1", case="visa", author="client", text="My passport"))
    load("cases", "ref,client,staff\nvisa,bo,karl")
    assert stored(Message, "held_back") == [(True,)]
    assert [one.ref for one in office.get(Case, "visa").staff] == ["karl"]


def test_reminders_that_are_switched_off_meanwhile_are_not_planned(office, meanwhile):
    office.apply(event())
    meanwhile({"type": "settings", "event_reminders": False})
    assert (load("registrations", LIST, event="workshop").reminders, planned(office)) == (0, [])


def test_the_rows_of_a_large_change_meanwhile_keep_their_ids(office, meanwhile):
    office.apply(event(reminders=["2h"]))
    meanwhile(*map(person, crowd(1001)))
    load("registrations", LIST, event="workshop")
    assert (len(people()), [name for name, *_ in bookings()]) == (1003, ["Zoe", "Bo"])


def test_a_reminder_that_goes_meanwhile_stays_sent(office, meanwhile):
    office.apply(*booking(reminders=["2h"]), notify=False)
    office.move_to("2027-05-03T12:01Z")
    meanwhile(action=office.drain)
    load("registrations", "person,status\nzoe,cancelled", event="workshop")
    assert office.only()["status"] == ("sent" if office.smtp.received else "cancelled")


def test_a_reminder_that_someone_has_cancelled_is_not_planned_again(office):
    office.apply(*booking(reminders=["2h"]), notify=False)
    drafts.withdraw([office.only()["id"]], Stop("Not wanted.", cause="not wanted"), free_key=False)
    db.session.commit()
    assert load("events", "ref,reminders\nworkshop,2h;24h").reminders == 1
    assert stored(Notification, "status") == [("cancelled",), ("scheduled",)]


def test_it_gives_up_when_the_same_things_never_stop_changing(office, meanwhile, monkeypatch):
    office.apply(event())
    monkeypatch.setattr(optimistic, "MOST_MINUTES", 0)
    meanwhile(MOVE, times=100)
    assert "others kept changing the same things" in refusals("registrations", LIST, event="workshop")[0]
    assert bookings() == []


def test_few_rows_that_mean_much_work_leave_the_lock(office, meanwhile, monkeypatch):
    office.apply(*booking(reminders=["2h"]))
    monkeypatch.setattr(optimistic, "_BRIEF_SECONDS", 0)
    attempts = meanwhile(person("cy"))
    report = optimistic.run(lambda: (1, [(None, MOVE)]), COMMAND_LINE, notify=False, before_commit=lambda _: None)
    assert (report.changed, len(attempts), planned(office), len(people())) == (1, 1, [MOVED], 2)


def test_imports_and_moves_that_race_freely_miss_no_reminder(office, monkeypatch):
    monkeypatch.setattr(optimistic, "_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(optimistic, "_FEW_RECORDS", -1)
    office.apply(event(reminders=["2h"]), *map(person, crowd(20)))

    def book(status):
        for last in range(5, 21, 5):
            records = [(None, registration(guest, status=status)) for guest in crowd(last)]
            optimistic.run(lambda some=records: (0, some), COMMAND_LINE, notify=False, before_commit=lambda _: None)

    def move():
        for day in range(20, 4, -1):
            office.apply(edit("event", "workshop", start=f"2027-06-{day:02}T14:00"))

    together(office, lambda: book("confirmed"), lambda: book("waiting") or book("confirmed"), move)
    assert planned(office) == [MOVED] * 20


def test_a_preview_warns_of_reminders_that_cannot_go_in_time_as_the_import_does(office):
    office.apply(event(reminders=["2h"]), {"type": "settings", "limit_per_day": 1})
    foreseen, done = (load("registrations", LIST, event="workshop", preview=preview) for preview in (True, False))
    assert foreseen == done
    assert any(note.startswith("Spring workshop: ") for note in done.notes)


def test_whoever_is_mailed_the_old_link_during_an_import_is_told_of_the_new_one(office, meanwhile, monkeypatch):
    monkeypatch.setattr(optimistic, "_FEW_RECORDS", 0)
    office.apply(*booking(join_link="https://meet.example/old", reminders=["2h"]), notify=False)

    def remind():
        office.move_to("2027-05-03T12:00:01Z")
        office.tick()

    meanwhile(action=remind)
    load("events", "ref,join_link\nworkshop,https://meet.example/new", notify=True)
    office.drain()
    assert ["meet.example/new" in mail.text for mail in office.smtp.received] == [False, True]


def test_a_preview_of_a_move_holds_back_no_mail(office, meanwhile, monkeypatch):
    monkeypatch.setattr(optimistic, "_FEW_RECORDS", 0)
    office.apply(*booking(reminders=[]))
    meanwhile(action=office.tick)
    load("events", "ref,start\nworkshop,2027-06-05 14:00", preview=True)
    assert len(office.smtp.received) == 1


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_an_import_that_sending_keeps_outrunning_takes_the_lock(office, monkeypatch):
    monkeypatch.setattr(optimistic, "_FEW_RECORDS", 0)
    monkeypatch.setattr(optimistic, "_PAUSE_SECONDS", 0)
    office.settings(event_batch=1)
    guests = [record for name in crowd(6) for record in (person(name), registration(name))]
    office.apply(event(reminders=["2h"]), *guests, notify=False)
    office.move_to("2027-05-03T12:00:01Z")
    finish = optimistic.finish

    def finish_while_one_more_goes(change):
        finish(change)
        if not change.has_lock:
            with office.app.app_context():
                office.tick()

    monkeypatch.setattr(optimistic, "finish", finish_while_one_more_goes)
    load("events", "ref,cancelled\nworkshop,yes")
    assert (office.get(Event, "workshop").cancelled, len(office.smtp.received)) == (True, 2)


def test_a_case_made_during_an_import_of_cases_begins_no_second_digest(office, meanwhile):
    office.apply(user(role="admin", digest=True))
    meanwhile(edit("case", "other", title="Other"))
    load("cases", "ref,title\nimported,Imported", notify=True)
    assert len(office.history(kind="case.digest")) == 1


def test_an_erasure_leaves_no_hashes_in_the_change_log(office):
    office.apply(person())
    erase(office.get(Person, "zoe").id, COMMAND_LINE)
    assert [entry.hashes for entry in db.session.query(conflicts.LoggedChange)] == [[0]]
