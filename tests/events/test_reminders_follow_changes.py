import pytest

from tests.support.records import booking, edit, registration
from tests.support.reminders import DAY, HOURS, WEEK, outcomes, planned, run, run_at
from webapp.db import db
from webapp.outbox import actions

REMINDER = ["Reminder: Spring workshop"]
HARMLESS = [
    edit("event", "workshop", description="Bring a pen."),
    edit("event", "workshop", end="2027-05-03T16:00"),
    edit("event", "workshop", start="2027-05-03T16:00+02:00"),
    edit("person", "flaky", name="Fay"),
    edit("definition", "7d", amount=8),
    edit("definition", "7d", amount=3),
]


def test_a_moved_event_is_reminded_again_even_if_the_old_reminder_has_gone(office):
    office.apply(*booking(), notify=False)
    assert run_at(office, WEEK) == REMINDER
    office.apply(edit("event", "workshop", start="2027-05-10T14:00"), notify=False)
    assert outcomes(office, "event.reminder") == ["sent", *["event moved"] * 2, *["scheduled"] * 3]
    assert run_at(office, "2027-05-03T14:00") == REMINDER
    assert "10 May 2027" in office.smtp.received[-1].text


def test_an_event_that_moves_away_and_back_is_reminded_once(office):
    office.apply(*booking(), notify=False)
    for start in ("2027-06-01T10:00", "2027-05-03T14:00"):
        office.apply(edit("event", "workshop", start=start), notify=False)
    assert planned(office) == [WEEK, DAY, HOURS]


def test_a_date_corrected_into_the_past_causes_no_mail(office):
    office.apply(*booking())
    office.apply(edit("event", "workshop", start="2026-05-03T14:00"))
    assert run(office) == []
    assert {entry["status"] for entry in office.history()} == {"cancelled"}
    assert office.history(kind="event.changed") == []


@pytest.mark.parametrize("change", HARMLESS)
@pytest.mark.parametrize("state", ["due", "awaiting a retry"])
def test_a_reminder_survives_an_edit_that_leaves_it_valid(office, change, state):
    office.apply(*booking("flaky", reminders=["7d"]), notify=False)
    office.move_to("2027-04-26T14:01Z")
    if state == "awaiting a retry":
        assert office.tick().failed == 1
    office.apply(change, notify=False)
    assert run(office) + run_at(office, "2027-04-26T14:30") + run_at(office, "2027-05-01T00:00") == REMINDER
    assert outcomes(office, "event.reminder") == ["sent"]


def test_a_booking_cancelled_with_a_retry_pending_cancels_the_retry(office):
    office.apply(*booking("flaky", reminders=["7d"]), notify=False)
    run_at(office, WEEK)
    office.apply(registration("flaky", status="cancelled"), notify=False)
    assert len(office.only(status="cancelled", reason="The registration is cancelled.")["attempts"]) == 1
    assert run_at(office, DAY) == []


def test_a_changed_offset_moves_the_reminder_or_cancels_it_if_that_time_has_passed(office):
    office.apply(*booking(), notify=False)
    office.apply(edit("definition", "7d", amount=3))
    assert planned(office) == ["2027-04-30T14:00", DAY, HOURS]
    office.apply(edit("definition", "7d", amount=60))
    assert office.only(status="cancelled")["cause"] == "time passed"


def test_a_sent_reminder_is_not_repeated_when_its_offset_changes(office):
    office.apply(*booking(reminders=["7d"]), notify=False)
    run_at(office, WEEK)
    office.apply(edit("definition", "7d", amount=3))
    assert run_at(office, DAY) == []


def test_a_planned_reminder_shows_and_uses_the_current_address_and_title(office):
    office.apply(*booking(reminders=["7d"]), notify=False)
    office.apply(edit("person", "zoe", email="new@example.org"), edit("event", "workshop", title="Talk"))
    assert office.only(to="new@example.org")["subject"] == "Reminder: Talk"
    assert run_at(office, WEEK) == ["Reminder: Talk"]
    assert office.smtp.received[0].recipients == ["new@example.org"]


def test_a_reminder_cancelled_by_hand_is_not_planned_again(office):
    office.apply(*booking(reminders=["7d"]), notify=False)
    actions.cancel_many([office.only()["id"]], "Ines")
    db.session.commit()
    office.apply(edit("event", "workshop", title="Talk"))
    assert outcomes(office, "event.reminder") == ["cancelled by hand"]
