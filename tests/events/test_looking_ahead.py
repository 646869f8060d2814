from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import event as sql_events

from tests.support.api import Caller
from tests.support.outbox import statuses
from tests.support.records import crowd, edit, event, notices_to, person, registration, sender
from webapp import clock, records, settings
from webapp.accounts.permissions import COMMAND_LINE
from webapp.db import db
from webapp.events.models import Event
from webapp.forecast import shortfalls
from webapp.forecast.simulation import Limit, Load, play
from webapp.outbox import actions, suppressions
from webapp.outbox.models import Priority

TEN = {"type": "definition", "ref": "soon", "amount": 10, "unit": "minutes"}


def booked(size, ref="workshop", reminders=("soon",), **fields):
    people = [one for name in crowd(size, ref) for one in (person(name), registration(name, ref))]
    return [TEN, event(ref, reminders=list(reminders), **fields), *people]


def book(office, *arguments, **fields):
    return office.apply(*booked(*arguments, **fields), notify=False).warnings


def foreseen():
    db.session.rollback()
    return [one.text() for one in shortfalls.find(settings.site(), clock.now())]


def test_it_gives_the_numbers_and_the_time_in_the_events_zone(office):
    office.settings(limit_per_minute=3)
    assert book(office, 500, reminders=["7d", "24h", "2h"], timezone="Asia/Kathmandu") == [
        "Spring workshop: Mail due at 12:00 +0545 on 3 May 2027 cannot all go in time at 3 mails a minute. "
        "500 reminders, 360 can go; send them from 11:10 +0545 on 3 May 2027, 170 minutes before the start."
    ]


def test_sending_from_the_advised_time_lets_all_go(office):
    office.settings(limit_per_minute=1)
    [warning] = book(office, 12)
    assert "12 reminders, 10 can go; send them from 13:40 UTC on 3 May 2027, 20 minutes before the start" in warning
    assert office.apply(TEN | {"amount": 20}).warnings == []
    office.move_to("2027-05-03T13:40Z")
    for _ in range(12):
        office.tick()
        office.wait(seconds=61)
    assert statuses(office) == {"sent": 12}


def test_a_days_limit_counts_what_is_used_the_kept_room_and_bcc_copies(office):
    office.settings(limit_per_day=10, bcc_emails=["archive@example.org"])
    office.move_to("2027-05-03T09:00Z")
    office.apply(*notices_to("ada", "ben"))
    office.tick()
    [warning] = book(office, 7)
    assert "7 reminders, 5 can go; there is no earlier time that will do, but all can go at 12 mails a day" in warning
    assert office.settings(limit_per_day=12).warnings == []
    office.move_to("2027-05-03T13:50Z")
    office.drain()
    assert statuses(office, kind="event.reminder") == {"sent": 7}


def test_the_copies_of_an_earlier_reminder_use_up_the_day(office):
    office.settings(limit_per_day=13)
    assert book(office, 5, reminders=["2h", "soon"]) == []
    [warning] = office.settings(bcc_emails=["archive@example.org"]).warnings
    assert "5 reminders, 2 can go" in warning


def test_events_compete_only_within_an_account(office):
    office.set_env(MAIL_ACCOUNT_COURSES=office.smtp.url)
    office.apply(sender(account="courses"), {"type": "settings", "limit_per_minute": 1})
    assert book(office, 8, "gala", title="Gala", start="2027-05-03T14:01") == []
    assert book(office, 8, sender="courses") == []
    [warning] = office.apply(edit("event", "workshop", sender=None)).warnings
    assert warning.startswith("Gala: ")
    assert "1 mail a minute by the account default, shared with other mail. 8 reminders, 3 can go" in warning
    assert office.apply(edit("event", "workshop", sender="courses")).warnings == []
    assert office.apply(edit("sender", "courses", account="default")).warnings == [warning]


def test_the_advice_does_not_take_another_events_time(office):
    office.settings(limit_per_minute=1)
    book(office, 9, "gala", start="2027-05-03T13:50")
    [warning] = book(office, 12)
    assert "send them from 13:30" in warning


def test_only_a_change_that_bears_on_it_warns(office):
    book(office, 12)
    assert len(office.settings(limit_per_minute=1).warnings) == 1
    assert office.apply({"type": "settings", "site_name": "School"}, *notices_to("ada")).warnings == []
    assert office.apply(event("gala", start="2027-06-01T10:00"), registration("ada", "gala")).warnings == []
    assert len(records.preview(records.numbered(registration("ada")), COMMAND_LINE).warnings) == 1
    assert len(Caller(office).apply(registration("ada")).json["warnings"]) == 1


def test_a_move_that_is_left_to_a_worker_warns_at_once(office, monkeypatch):
    monkeypatch.setattr("webapp.records.fan_out.MOST_IN_A_PAGE", 5)
    office.settings(limit_per_minute=1)
    assert book(office, 12, reminders=[]) == []
    report = office.apply(edit("event", "workshop", start="2027-04-01T08:05"), in_page=True)
    assert report.deferred
    [warning] = report.warnings
    assert "Mail due now cannot all go in time at 1 mail a minute. 12 mails, 5 can go; all can go at 3 mails" in warning


def test_a_timed_message_is_counted_before_its_mail_is_made(office):
    office.settings(limit_per_minute=1)
    book(office, 12, reminders=[])
    message = edit("event_message", "m", event="workshop", subject="Parking", text="Gate 2", send_at="2027-05-03T13:55")
    assert "12 messages, 5 can go; send them from 13:40" in office.apply(message).warnings[0]
    office.apply(edit("event_message", "m", withdrawn=True))
    assert foreseen() == []


def test_the_batch_counts_while_it_is_a_cap(office):
    book(office, 7)
    [warning] = office.settings(event_batch=3, continue_full_batches=False).warnings
    assert "a batch of 3 every 10 minutes. 7 reminders, 3 can go; send them from 13:30" in warning
    assert office.settings(profile="manual").warnings == []


def test_mail_that_will_not_go_is_left_out(office):
    office.settings(limit_per_minute=1)
    book(office, 17)
    office.apply(
        person("workshop0", email=None),
        person("workshop1", active=False),
        person("workshop2", verified=False),
        registration("workshop3", status="waiting"),
        notify=False,
    )
    actions.cancel_many([office.only(to="workshop5@example.org")["id"]], "Ines")
    suppressions.suppress("Workshop4@example.org", "Complained")
    db.session.commit()
    assert "11 reminders, 10 can go" in foreseen()[0]


def test_reminders_that_are_due_are_counted_by_what_is_left(office):
    office.settings(limit_per_minute=1)
    book(office, 12)
    office.move_to("2027-05-03T13:50:30Z")
    office.tick()
    assert "11 reminders, 9 can go; all can go at 2 mails a minute" in foreseen()[0]


def test_the_dashboard_the_event_and_its_form_say_so(office, sign_in):
    office.settings(limit_per_minute=1)
    book(office, 12)
    client, page = sign_in(), f"/events/{office.get(Event, 'workshop').id}"
    asked = client.submit(f"{page}/edit", {"start_time": "15:00"})
    for shown in (client.visit("/"), client.visit(page), asked):
        assert "12 reminders, 10 can go" in shown.visible_text


def test_with_no_limit_it_asks_the_database_nothing(office):
    book(office, 12)
    site, statements = settings.site(), []

    def note(*arguments):
        statements.append(arguments[2])

    sql_events.listen(db.engine, "before_cursor_execute", note)
    found = shortfalls.find(site, clock.now())
    sql_events.remove(db.engine, "before_cursor_execute", note)
    assert found == statements == []


LOADS = st.builds(
    lambda count, due, lasts, priority, copies: Load("a", count, due, due + lasts, priority=priority, copies=copies),
    st.integers(1, 300),
    st.integers(0, 5000),
    st.integers(1, 9000),
    st.sampled_from(Priority),
    st.integers(0, 1),
)


@given(st.lists(LOADS, max_size=5), st.integers(1, 5), st.integers(1, 900))
def test_taking_many_minutes_in_one_step_changes_nothing(loads, a_minute, a_day):
    limits = [Limit("a", "minute", a_minute, 60), Limit("a", "day", a_day, 86_400)]
    in_steps = play(loads, limits)
    with patch("webapp.forecast.simulation._LONGEST_STEP_SECONDS", 0):
        by_the_minute = play(loads, limits)
    assert [in_steps[load].unsent for load in loads] == [by_the_minute[load].unsent for load in loads]


@pytest.mark.parametrize(("deadlines", "unsent"), [((120, 600), [0, 0]), ((60, 120), [2, 2])])
def test_what_expires_first_goes_first(deadlines, unsent):
    loads = [Load("default", 4, 0, at) for at in deadlines]
    outcomes = play(loads[::-1], [Limit("default", "minute", 2, 60)])
    assert [outcomes[load].unsent for load in loads] == unsent


def test_a_change_counts_its_own_mail_but_not_what_that_replaces(office):
    office.settings(limit_per_minute=2)
    book(office, 30, reminders=[], start="2027-04-01T08:10", end="2027-04-01T08:10:30")
    for venue in ("hall", "annexe"):
        [warning] = office.apply(edit("venue", venue, name=venue), edit("event", "workshop", venue=venue)).warnings
        assert "30 mails, 22 can go" in warning
    [warning] = office.apply(edit("event", "workshop", cancelled=True)).warnings
    assert "30 mails, 22 can go" in warning


def test_no_time_is_advised_that_will_have_passed_before_anyone_can_act(office):
    office.settings(limit_per_minute=1)
    [warning] = book(office, 125, reminders=["2h"], start="2027-04-01T10:20")
    assert "there is no earlier time that will do" in warning
