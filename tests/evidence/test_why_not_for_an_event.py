import pytest

from tests.support.records import booking, edit, event, person, registration
from tests.support.reminders import WEEK, run_at
from tests.support.why import causes, of_event, standing
from webapp.db import db
from webapp.events.conditions import CONDITIONS
from webapp.jobs import background
from webapp.outbox import suppressions
from webapp.records import fan_out

REMINDER = "Reminder"
UNPUBLISH = [edit("definition", ref, published=False) for ref in ("7d", "24h", "2h")]
# What is so before the booking, the event's fields, and the booking's status.
UNPLANNED = {
    "reminders off for the site": ([{"type": "settings", "event_reminders": False}], {}, "confirmed"),
    "reminders off for the event": ([], {"reminders_on": False}, "confirmed"),
    "reminder not selected": ([], {"reminders": []}, "confirmed"),
    "reminder not published": (UNPUBLISH, {"reminders": ["7d", "24h"]}, "confirmed"),
    "no date": ([], {"start": None}, "confirmed"),
    "event cancelled": ([], {"cancelled": True}, "confirmed"),
    "registration cancelled": ([], {}, "cancelled"),
    "waiting list": ([], {}, "waiting"),
    "person inactive": ([person(active=False)], {}, "confirmed"),
    "person not verified": ([person(verified=False)], {}, "confirmed"),
}


def book(office, *records, **fields):
    office.apply(*records, *booking(**fields))
    office.drain()


def test_each_of_the_engines_conditions_has_a_test_here():
    assert {condition.code for condition in CONDITIONS} - UNPLANNED.keys() == {"event started"}


@pytest.mark.parametrize("cause", UNPLANNED)
def test_an_unmet_condition_is_the_one_cause_named(office, cause):
    first, fields, status = UNPLANNED[cause]
    office.apply(*first, person(), event(**fields), registration(status=status))
    office.drain()
    answer = of_event(office)
    assert (answer.state, answer.cause, causes(answer)) == ("not sent", cause, {cause})
    assert [check.code for check in answer.checks if not check.met] == [cause]
    assert not office.history(kind="event.reminder")


def test_with_nothing_wrong_no_cause_is_named(office):
    book(office, reminders=["7d", "24h"])
    answer = of_event(office)
    assert answer.headline == "Sent: the mail server accepted it on 1 Apr 2027 at 08:00 UTC"
    assert standing(answer, REMINDER) == [("planned",), ("planned",), ("not sent", "reminder not selected")]
    assert all(check.met for check in answer.checks)


def test_the_headline_names_the_person_and_where_to_change_it(office):
    book(office)
    office.apply(person(name="Zoë"), registration(status="waiting"))
    office.drain()
    answer = of_event(office)
    assert answer.headline == "Not sent: Zoë is on the waiting list"
    assert (answer.where.partition(":")[0], len(answer.concerns)) == ("registration", 3)
    assert standing(answer, REMINDER) == [("not sent", "waiting list")] * 3


def test_the_headline_of_a_stopped_mail_leads_to_the_condition(office):
    office.apply(*booking(reminders=["7d"]))
    office.apply(person(active=False))
    office.drain()
    answer = of_event(office)
    assert (answer.cause, answer.where.partition(":")[0]) == ("person inactive", "person")


def test_a_reminder_cancelled_for_one_reason_is_also_given_todays(office):
    book(office, reminders=["7d"])
    office.apply(registration(status="waiting"))
    office.apply(person(verified=False), registration(status="confirmed"))
    office.drain()
    assert causes(of_event(office)) == {"person not verified"}


def test_not_registered(office):
    office.apply(person(), event())
    assert of_event(office).headline == "Not sent: Zoe is not registered for this event"


@pytest.mark.parametrize(
    ("first", "then", "words"),
    [
        ([person(), event()], registration(), "when the booking was made"),
        ([person(), event(), registration(status="waiting")], registration(status="confirmed"), "place was confirmed"),
        (booking(start="2027-08-01T14:00"), event(), "when the event was last changed"),
        ([person(verified=False), *booking()], person(verified=True), "none was on the list for it then"),
        (booking(reminders_on=False), event(reminders_on=True, join_link="https://example.org/a"), "for it then"),
    ],
)
def test_the_time_had_passed(office, first, then, words):
    office.apply(*first)
    office.drain()
    office.move_to("2027-04-30T08:00Z")
    office.apply(then)
    office.drain()
    answer = of_event(office)
    assert (causes(answer), len(answer.concerns)) == ({"time passed"}, 1)
    assert answer.headline.endswith(words)


def test_no_address(office):
    office.apply(person(email=None), event(), registration())
    assert causes(of_event(office)) == {"no address"}


@pytest.mark.parametrize("scope", suppressions.Scope)
def test_a_block_is_foreseen_and_then_reported(office, scope):
    book(office, reminders=["7d"])
    suppressions.block("zoe@example.org", scope, "asked")
    db.session.commit()
    before = of_event(office)
    assert (before.state, causes(before)) == ("will not be sent", {scope})
    assert [check.code for check in before.checks if not check.met] == [scope]
    assert run_at(office, WEEK) == []
    assert (of_event(office).state, causes(of_event(office))) == ("not sent", {scope})


def test_a_booking_saved_without_notifying(office):
    office.apply(*booking(), notify=False)
    answer = of_event(office)
    assert (answer.headline, causes(answer)) == (
        "Not sent: the booking was saved without notifying",
        {"without notifying"},
    )
    assert answer.items[0].text == "Saved by command line."


def test_a_change_saved_without_notifying_concerns_only_those_booked_by_then(office):
    book(office)
    office.apply(event(start="2027-05-04T14:00"), notify=False)
    office.apply(person("max"), registration("max"))
    office.drain()
    assert causes(of_event(office)) == {"without notifying"}
    assert standing(of_event(office, "max"), "Event changed") == [("not due", "booked later")]


def test_a_booking_for_a_past_event_is_not_blamed_on_the_quiet_save(office):
    office.apply(*booking(start="2027-03-01T14:00"), notify=False)
    answer = of_event(office)
    assert standing(answer, "Booking") == [("not sent", "event over")]
    assert standing(answer, REMINDER) == [("not sent", "time passed")] * 3


def test_mail_that_was_purged_is_not_called_unsent(office):
    book(office, reminders=["7d"])
    office.apply(edit("event", "workshop", end="2027-05-03T16:00"))
    office.drain()
    run_at(office, WEEK)
    office.settings(retention_days=1)
    run_at(office, "2027-04-29T08:00")
    assert office.history() == []
    assert [(item.state, item.causes[0].code) for item in of_event(office).items if item.current] == [
        ("purged",) * 2
    ] * 3


def test_planning_that_waits_for_a_worker(office, monkeypatch):
    book(office)
    monkeypatch.setattr(fan_out, "MOST_IN_A_PAGE", 0)
    office.apply(event(start="2027-06-04T14:00"), in_page=True)
    answer = of_event(office)
    assert (answer.state, causes(answer)) == ("waiting", {"chore"})
    background.do_all()
    office.drain()
    assert causes(of_event(office)) == set()


def test_a_reminder_overtaken_in_an_outage(office):
    book(office)
    run_at(office, "2027-05-03T13:00")
    assert standing(of_event(office), REMINDER) == [("not sent", "superseded")] * 2 + [("sent",)]


def test_reminders_that_waited_until_the_start(office):
    book(office)
    run_at(office, "2027-05-03T15:00")
    assert causes(of_event(office)) == {"event started", "expired"}
