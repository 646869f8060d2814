import pytest
from sqlalchemy import select

from tests.support.records import crowd, edit, event, person, registration
from tests.support.reminders import WEEK, planned, run, run_at
from tests.support.services import wait_until
from webapp.db import db
from webapp.jobs import background
from webapp.records import fan_out

GUESTS = crowd(4)
MOVE = edit("event", "workshop", start="2027-05-10T14:00")


@pytest.fixture
def large(office, monkeypatch):
    monkeypatch.setattr(fan_out, "MOST_IN_A_PAGE", 3)
    office.apply(event(reminders=["7d"]), *map(person, GUESTS), *map(registration, GUESTS), notify=False)
    return office


def recipients(office):
    return sorted(mail.recipients[0].partition("@")[0] for mail in office.smtp.received)


def test_a_page_returns_at_once_and_a_worker_does_the_rest(large):
    report = large.apply(MOVE, in_page=True)
    assert (report.deferred, report.mails, planned(large)) == (True, 4, [WEEK] * 4)
    with large.worker():
        wait_until(lambda: len(large.history(status="sent")) == 4 and planned(large) == ["2027-05-03T14:00"] * 4)
    assert recipients(large) == GUESTS


def test_outside_a_page_it_is_done_in_the_change(large):
    assert not large.apply(MOVE).deferred
    assert len(large.history(kind="event.changed")) == 4


def test_work_that_is_done_twice_repeats_nothing(large):
    large.apply(MOVE, in_page=True)
    work = db.session.execute(select(background.BackgroundJob.name, background.BackgroundJob.arguments)).all()
    assert len(work) == 2
    run(large)
    for name, arguments in work:
        background.add(name, **arguments)
    db.session.commit()
    run(large)
    assert (recipients(large), len(planned(large))) == (GUESTS, 4)


def test_work_that_fails_halfway_is_done_again(large, monkeypatch):
    large.apply(MOVE, in_page=True)
    announce = fan_out.announce

    def fail_after_half(change, news, ids):
        announce(change, news, ids[:2])
        raise ConnectionError

    with monkeypatch.context() as patch:
        patch.setattr(fan_out, "announce", fail_after_half)
        assert run(large) == []
    large.wait(minutes=3)
    run(large)
    assert recipients(large) == GUESTS


def test_a_reminder_whose_time_comes_while_the_work_waits_is_not_lost(large):
    large.apply(MOVE, in_page=True, notify=False)
    assert len(run_at(large, "2027-05-03T15:00")) == 4
    assert all("10 May 2027" in mail.text for mail in large.smtp.received)


def test_changes_made_while_the_work_waits_are_respected(large):
    large.apply(MOVE, in_page=True)
    large.apply(registration("guest0", status="cancelled"), notify=False)
    large.apply(edit("event", "workshop", start="2027-05-17T14:00"), in_page=True)
    run(large)
    assert recipients(large) == GUESTS[1:]
    assert all("Previous time: Monday, 3 May" in mail.text for mail in large.smtp.received)
    assert planned(large) == ["2027-05-10T14:00"] * 3
