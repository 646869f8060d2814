import pytest

from tests.support.records import booking, edit, event, person, registration
from tests.support.reminders import DAY, HOURS, WEEK, outcomes, planned, run_at
from webapp.events import planning

# For each condition: a record that breaks it, and one that mends it.
BREAKS = {
    "reminders off for the site": [{"type": "settings", "event_reminders": on} for on in (False, True)],
    "reminders off for the event": [edit("event", "workshop", reminders_on=on) for on in (False, True)],
    "reminder not selected": [edit("event", "workshop", reminders=chosen) for chosen in ([], ["7d"])],
    "reminder not published": [edit("definition", "7d", published=on) for on in (False, True)],
    "no date": [edit("event", "workshop", start=start) for start in (None, "2027-05-03T14:00")],
    "event cancelled": [edit("event", "workshop", cancelled=on) for on in (True, False)],
    "registration cancelled": [registration(status=status) for status in ("cancelled", "confirmed")],
    "waiting list": [registration(status=status) for status in ("waiting", "confirmed")],
    "person inactive": [edit("person", "zoe", active=on) for on in (False, True)],
    "person not verified": [edit("person", "zoe", verified=on) for on in (False, True)],
}
each_condition = pytest.mark.parametrize("cause", BREAKS)


@each_condition
def test_a_reminder_is_planned_exactly_while_the_condition_holds(office, cause):
    breaking, mending = BREAKS[cause]
    office.apply(*booking(reminders=["7d"]), breaking, notify=False)
    assert office.history() == []
    office.apply(mending, notify=False)
    assert planned(office) == [WEEK]
    office.apply(breaking, notify=False)
    assert office.only(status="cancelled", cause=cause)["reason"]
    office.apply(mending, notify=False)
    assert run_at(office, WEEK) == ["Reminder: Spring workshop"]
    assert outcomes(office, "event.reminder") == [cause, "sent"]


@each_condition
def test_the_check_before_sending_holds_without_the_planner(office, cause, monkeypatch):
    office.apply(*booking(reminders=["7d"]), notify=False)
    monkeypatch.setattr(planning, "replan", lambda ids, now: 0)
    office.apply(BREAKS[cause][0], notify=False)
    assert planned(office) == [WEEK]
    assert run_at(office, WEEK) == []
    assert office.only(status="cancelled", cause=cause)["attempts"] == []


def test_three_definitions_come_ready(office):
    assert office.apply(*booking()).reminders == 3
    assert planned(office) == [WEEK, DAY, HOURS]


def test_no_reminder_goes_early(office):
    office.apply(*booking(), notify=False)
    assert run_at(office, "2027-04-26T13:59") == []


def test_booking_three_hours_before_gives_only_the_last_reminder(office):
    office.move_to("2027-05-03T11:00Z")
    office.apply(*booking(), notify=False)
    assert [entry["due_at"][:16] for entry in office.history()] == [HOURS]


def test_a_new_event_takes_the_published_definitions_and_older_events_keep_their_choice(office):
    office.apply(*booking())
    office.apply(edit("definition", "30m", amount=30, unit="minutes"), edit("definition", "7d", published=False))
    assert planned(office) == [DAY, HOURS]
    office.apply(person("ann"), event("talk"), registration("ann", "talk"))
    office.apply(edit("definition", "7d", published=True))
    assert planned(office, to="ann@example.org") == [DAY, HOURS, "2027-05-03T13:30"]


def test_switching_reminders_off_leaves_other_retries_and_on_plans_only_future_ones(office):
    office.apply(*booking("flaky"))
    office.tick()
    office.settings(event_reminders=False)
    assert run_at(office, "2027-04-27T00:00") == ["Registration confirmed: Spring workshop"]
    office.settings(event_reminders=True)
    assert planned(office) == [DAY, HOURS]
