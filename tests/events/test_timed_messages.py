import pytest

from tests.support.records import booking, edit
from tests.support.reminders import outcomes, run_at
from tests.support.why import of_event, standing
from webapp.events.models import Event

EVE, MORNING_AFTER = "2027-05-02T10:00", "2027-05-04T10:00"


def plan(office, send_at):
    office.apply(*booking(reminders=[]), notify=False)
    office.apply(edit("event_message", "note", event="workshop", subject="Note", text="Hello.", send_at=send_at))


def move(office, start):
    office.apply(edit("event", "workshop", start=start), notify=False)


@pytest.mark.parametrize(
    ("send_at", "start", "cause"),
    [(EVE, "2027-04-20T14:00", "event over"), (MORNING_AFTER, "2027-06-01T14:00", "event moved")],
)
def test_a_message_is_cancelled_when_the_event_moves_across_it(office, sign_in, send_at, start, cause):
    plan(office, send_at)
    move(office, start)
    assert standing(of_event(office), "Message") == [("will not be sent", cause)]
    assert "will not go" in sign_in().visit(f"/events/{office.get(Event, 'workshop').id}").visible_text.lower()
    assert run_at(office, send_at) == []
    assert outcomes(office, "event.message") == [cause]


@pytest.mark.parametrize("send_at", [EVE, MORNING_AFTER])
def test_it_goes_if_the_event_stays_on_its_side(office, send_at):
    plan(office, send_at)
    for start in ("2026-05-03T14:00", "2028-05-03T14:00", "2027-05-03T16:00"):
        move(office, start)
    assert run_at(office, send_at) == ["Spring workshop: Note"]


def test_a_new_time_after_the_end_is_meant_but_a_new_text_changes_nothing(office):
    plan(office, EVE)
    move(office, "2027-04-20T14:00")
    office.apply(edit("event_message", "note", text="See you tomorrow.", send_at=EVE))
    assert standing(of_event(office), "Message") == [("will not be sent", "event over")]
    office.apply(edit("event_message", "note", text="Thank you for coming.", send_at="2027-04-21T10:00"))
    assert run_at(office, "2027-04-21T10:00") == ["Spring workshop: Note"]
