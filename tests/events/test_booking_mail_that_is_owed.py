"""Booking mail that an event's being over or cancelled kept away goes once that is undone."""

import pytest

from tests.events.test_what_was_last_told import FIRST, MONDAY, SECOND, TUESDAY, TYPO, change, purge, told
from tests.support.records import booking, event, person, registration
from tests.support.reminders import outcomes, run
from tests.support.smtp import HANG_UP
from tests.support.why import causes, of_event, standing
from webapp.db import db
from webapp.outbox import actions
from webapp.records import fan_out

SPELLS = {
    "event over": (change(start=TYPO), change(start=FIRST)),
    "event cancelled": (change(cancelled=True), change(cancelled=False)),
}
either_cause = pytest.mark.parametrize("cause", SPELLS)


def newly_sent(office, *data, **how):
    """What `told` gives, and the history of that mail."""
    known = {mail["id"] for mail in office.history(status="sent")}
    texts = told(office, *data, **how)
    return texts, [mail for mail in office.history(status="sent") if mail["id"] not in known]


def kinds_told(office, *data, **how):
    """The kind of mail that each person gets, who must get no more than one."""
    before = len(office.smtp.received)
    texts, new = newly_sent(office, *data, **how)
    assert len(texts) == len(office.smtp.received) - before
    return {mail["to"].partition("@")[0]: mail["kind"] for mail in new}


def mail_after(office, *data):
    """The kinds of all the mail that goes, in alphabetical order."""
    _, new = newly_sent(office, *data)
    return sorted(mail["kind"] for mail in new)


def book_and_defer(office):
    office.smtp.script("rcpt", "451 4.3.0 Later", times=1)
    office.apply(*booking(reminders=[]))
    assert run(office) == []


def let_the_retry_come(office):
    office.wait(hours=1)
    office.drain()


@pytest.mark.parametrize("in_page", [False, True])
def test_each_person_hears_of_their_present_status_once(office, monkeypatch, in_page):
    monkeypatch.setattr(fan_out, "MOST_IN_A_PAGE", 1)
    told(office, *booking(reminders=[]), person("al"), registration("al"))
    told(office, change(start=TYPO))
    assert told(office, registration("al", status="cancelled"), person("bo"), registration("bo")) == {}
    assert told(office, person("cy"), registration("cy"), registration("cy", status="waiting")) == {}
    assert kinds_told(office, change(start=SECOND), in_page=in_page) == {
        "zoe": "event.changed",
        "al": "registration.cancelled",
        "bo": "registration.confirmed",
        "cy": "registration.waiting",
    }
    assert kinds_told(office, change(start=FIRST)) == dict.fromkeys(("zoe", "bo", "cy"), "event.changed")


@either_cause
def test_a_place_that_came_free_meanwhile_is_told_as_such(office, cause):
    begin, end = SPELLS[cause]
    told(office, person(), event(reminders=[]), registration(status="waiting"))
    told(office, begin)
    assert told(office, registration(status="confirmed")) == {}
    assert standing(of_event(office), "Booking confirmed") == [("not sent", cause)]
    told(office, end)
    assert sum("a place has come free" in mail.text for mail in office.smtp.received) == 1
    assert outcomes(office, "registration.confirmed") == ["sent"]


@either_cause
@pytest.mark.parametrize("purged", [False, True])
def test_a_confirmation_whose_retry_was_stopped_goes_after_all(office, cause, purged):
    begin, end = SPELLS[cause]
    book_and_defer(office)
    office.apply(begin)
    let_the_retry_come(office)
    assert outcomes(office, "registration.confirmed") == [cause]
    if purged:
        purge(office)
        assert office.history() == []
    heard_of_it = ["event.changed"] if cause == "event cancelled" else []
    assert mail_after(office, end) == [*heard_of_it, "registration.confirmed"]
    assert cause not in causes(of_event(office))
    purge(office)
    told(office, begin)
    assert "registration.confirmed" not in kinds_told(office, end).values()


@either_cause
def test_a_retry_that_still_waits_is_not_doubled(office, cause):
    book_and_defer(office)
    for record in SPELLS[cause]:
        office.apply(record)
    let_the_retry_come(office)
    assert len(office.smtp.received) == 1


@either_cause
def test_what_was_withheld_on_purpose_is_not_owed(office, cause):
    begin, end = SPELLS[cause]
    book_and_defer(office)
    actions.cancel(office.row(), "Ines")
    db.session.commit()
    told(office, begin)
    told(office, person("al"), registration("al"), person("bo"))
    told(office, registration("al", status="waiting"), registration("bo"), notify=False)
    assert set(kinds_told(office, end).values()) <= {"event.changed"}


@either_cause
def test_a_correction_without_notifying_leaves_it_to_the_next_change(office, cause):
    begin, end = SPELLS[cause]
    told(office, event(reminders=[]), begin, person(), registration())
    assert (office.apply(end, notify=False).withheld, run(office)) == (1, [])
    assert standing(of_event(office), "Booking confirmed") == [("not sent", "without notifying")]
    assert kinds_told(office, change(start=SECOND)) == {"zoe": "registration.confirmed"}


def test_why_not_names_the_worker_that_has_yet_to_make_it(office, monkeypatch):
    monkeypatch.setattr(fan_out, "MOST_IN_A_PAGE", 0)
    told(office, *booking(start=TYPO, reminders=[]))
    office.apply(change(start=FIRST), in_page=True)
    assert standing(of_event(office), "Booking confirmed")[0][:2] == ("waiting", "chore")


@pytest.mark.parametrize("batch", [1, 100])
@pytest.mark.parametrize("order", [1, -1])
def test_a_move_with_a_promotion_is_still_told_as_a_move(office, batch, order):
    office.settings(event_batch=batch)
    told(office, person(), event(reminders=[]), registration(status="waiting"))
    both = [change(start=SECOND), registration(status="confirmed")][::order]
    assert mail_after(office, *both) == ["event.changed", "registration.confirmed"]
    assert [TUESDAY in mail.text for mail in office.smtp.received] == [False, True, True]
    assert sum(f"Previous time: {MONDAY}" in mail.text for mail in office.smtp.received) == 1


def test_news_does_not_depend_on_a_promotion_that_waits_for_its_retry(office):
    told(office, person(), event(reminders=[]), registration(status="waiting"))
    office.smtp.script("rcpt", "451 4.3.0 Later", times=1)
    office.apply(registration(status="confirmed"))
    office.drain()
    assert f"Previous time: {MONDAY}" in told(office, change(start=SECOND))["zoe"]


def test_an_unconfirmed_confirmation_that_was_stopped_is_counted_beside_the_news(office):
    office.smtp.script("dot", HANG_UP, times=1)
    office.apply(*booking(reminders=[]))
    office.drain()
    office.apply(change(start=TYPO))
    let_the_retry_come(office)
    assert mail_after(office, change(start=SECOND)) == ["event.changed", "registration.confirmed"]


def test_a_status_that_went_and_came_back_unheard_is_no_promotion(office):
    told(office, *booking(reminders=[]))
    for record in (change(start=TYPO), registration(status="waiting"), registration(), change(start=SECOND)):
        told(office, record)
    texts = "".join(mail.text for mail in office.smtp.received)
    assert (f"Previous time: {MONDAY}" in texts, "a place has come free" in texts) == (True, False)


def test_a_second_copy_of_a_confirmation_does_not_stand_in_for_the_news(office):
    told(office, *booking(reminders=[]))
    actions.resend(office.row(), "Ines")
    db.session.commit()
    assert office.apply(change(start=SECOND)).mails == 1
    office.drain()
    assert outcomes(office, "event.changed") == ["sent"]
