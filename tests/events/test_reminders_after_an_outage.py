import pytest

from tests.support.records import booking, edit
from tests.support.reminders import DAY, WEEK, outcomes, run_at


@pytest.mark.parametrize("batch", [1, 100])
def test_of_several_overdue_reminders_only_the_last_is_sent(office, batch):
    office.settings(event_batch=batch)
    office.apply(*booking(), notify=False)
    assert len(run_at(office, "2027-05-03T13:00")) == 1
    assert outcomes(office, "event.reminder") == ["superseded", "superseded", "sent"]


def test_a_reminder_still_to_come_does_not_displace_an_overdue_one(office):
    office.apply(*booking(), notify=False)
    run_at(office, "2027-05-03T11:00")
    assert outcomes(office, "event.reminder") == ["superseded", "sent", "scheduled"]


def test_none_is_sent_once_the_event_has_started(office):
    office.apply(*booking(end="2027-05-03T18:00"), notify=False)
    assert run_at(office, "2027-05-03T14:00") == []
    assert outcomes(office, "event.reminder") == ["event started", "event started", "expired"]


def test_a_retry_gives_way_to_a_later_reminder(office):
    office.apply(*booking("flaky"), notify=False)
    run_at(office, WEEK)
    assert len(run_at(office, DAY)) == 1
    assert outcomes(office, "event.reminder") == ["superseded", "sent", "scheduled"]


def test_two_reminders_for_the_same_moment_give_one_mail(office):
    office.apply(edit("definition", "1d", amount=1, unit="days"), *booking(reminders=["1d", "24h"]), notify=False)
    assert len(run_at(office, DAY)) == 1


def test_a_reminder_sent_long_ago_displaces_none_when_its_offset_is_shortened(office):
    office.apply(*booking(reminders=["7d", "2h"]), notify=False)
    run_at(office, WEEK)
    office.apply(edit("definition", "7d", amount=1, unit="hours"))
    assert len(run_at(office, "2027-05-03T13:30")) == 1


def test_an_overdue_reminder_still_displaces_an_earlier_one_when_its_offset_is_shortened(office):
    office.apply(*booking(reminders=["7d", "24h"]), notify=False)
    office.move_to("2027-05-02T15:00Z")
    office.apply(edit("definition", "24h", amount=1))
    run_at(office, "2027-05-02T16:00")
    assert outcomes(office, "event.reminder") == ["superseded", "sent"]
