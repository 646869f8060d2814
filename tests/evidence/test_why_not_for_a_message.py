import pytest

from tests.support.records import booking, event, person, registration
from tests.support.reminders import run_at
from tests.support.why import of_event, standing
from webapp.jobs import background
from webapp.records import event_messages

MESSAGE = {"type": "event_message", "ref": "m1", "event": "workshop", "subject": "Parking", "text": "North gate."}
LATER = MESSAGE | {"send_at": "2027-04-20T09:00"}


def message(office):
    return standing(of_event(office), "Message: Parking")


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([registration(), MESSAGE], ("sent",)),
        ([MESSAGE, registration()], ("not due", "booked later")),
        ([registration(status="waiting"), MESSAGE], ("not due", "other audience")),
        ([registration(status="waiting"), MESSAGE, registration(status="confirmed")], ("not due", "changed later")),
        ([registration(), LATER], ("planned",)),
        ([registration(status="waiting"), LATER], ("not due", "other audience")),
        ([registration(), LATER, LATER | {"withdrawn": True}], ("not due", "withdrawn")),
        ([registration(), LATER, event(cancelled=True)], ("will not be sent", "event cancelled")),
    ],
)
def test_its_cause_is_named(office, steps, expected):
    office.apply(person(), event())
    for record in steps:
        office.wait(minutes=5)
        office.apply(record)
        office.drain()
    assert message(office) == [expected]


def test_saved_without_notifying(office):
    office.apply(*booking())
    office.apply(MESSAGE, notify=False)
    assert message(office) == [("not sent", "without notifying")]


def test_left_to_a_worker_then_sent_then_purged(office, monkeypatch):
    monkeypatch.setattr(event_messages, "MOST_IN_A_PAGE", 0)
    office.apply(*booking())
    office.apply(MESSAGE, in_page=True)
    assert message(office) == [("waiting", "chore")]
    background.do_all()
    office.drain()
    assert message(office) == [("sent",)]
    office.settings(retention_days=1)
    run_at(office, "2027-04-10T08:00")
    assert message(office) == [("purged", "purged")]
