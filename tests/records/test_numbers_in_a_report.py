import pytest

from tests.support.records import booking, edit, event, notice, person, registration
from webapp.db import db
from webapp.outbox import actions, suppressions
from webapp.records import event_messages, fan_out

PEOPLE = [person("zoe"), person("left", active=False), person("offline", email=None)]
BOOKINGS = [registration(one["ref"]) for one in PEOPLE]
MESSAGE = {"type": "event_message", "ref": "m1", "event": "workshop", "subject": "Parking", "text": "North gate."}


def test_only_mail_that_can_go_is_counted(office):
    report = office.apply(*PEOPLE, event(), *BOOKINGS, *(notice(one["ref"]) for one in PEOPLE))
    assert report.mails == office.tick().sent == 2


@pytest.mark.parametrize("most_in_a_page", [1, 500])
@pytest.mark.parametrize("record", [edit("event", "workshop", start="2027-05-04T14:00"), MESSAGE])
def test_a_fan_out_counts_alike_whoever_does_it(office, monkeypatch, most_in_a_page, record):
    for module in (fan_out, event_messages):
        monkeypatch.setattr(module, "MOST_IN_A_PAGE", most_in_a_page)
    office.apply(*PEOPLE, event(), *BOOKINGS, notify=False)
    assert office.apply(record, in_page=True).mails == office.tick().sent == 1


@pytest.mark.parametrize("most_in_a_page", [1, 500])
@pytest.mark.parametrize(("record", "going"), [(edit("event", "workshop", start="2027-05-04T14:00"), 2), (MESSAGE, 1)])
def test_mail_that_a_suppression_or_opt_out_stops_is_not_counted(office, monkeypatch, most_in_a_page, record, going):
    for module in (fan_out, event_messages):
        monkeypatch.setattr(module, "MOST_IN_A_PAGE", most_in_a_page)
    names = ("zoe", "bounced", "quiet")
    office.apply(*map(person, names), event(), *map(registration, names), notify=False)
    suppressions.block("Bounced@example.org", suppressions.Scope.SUPPRESSED, "550")
    suppressions.block("quiet@example.org", suppressions.Scope.OPT_OUT, "asked")
    db.session.commit()
    assert office.apply(record, in_page=True).mails == office.tick().sent == going


def test_a_reminder_that_is_not_planned_again_is_not_counted(office):
    assert office.apply(*booking(), notify=False).reminders == 3
    actions.cancel_many([entry["id"] for entry in office.history()], "Ines")
    db.session.commit()
    assert office.apply(edit("event", "workshop", reminders=["7d", "2h"])).reminders == 0
