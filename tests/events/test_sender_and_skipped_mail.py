import pytest

from tests.support.records import booking, edit, event, notice, person, registration
from tests.support.reminders import DAY, WEEK, outcomes, run, run_at
from webapp.db import db
from webapp.outbox import suppressions
from webapp.people import opting
from webapp.people.models import Person


@pytest.mark.parametrize(
    ("values", "sender"),
    [
        ({"smtp_email": "smtp@example.org", "company_email": "office@example.org"}, "smtp@example.org"),
        ({"smtp_email": "", "company_email": "office@example.org"}, "office@example.org"),
        ({}, "postbook@example.org"),
    ],
)
def test_the_sender_is_the_first_that_is_set(office, values, sender):
    office.apply(*booking())
    office.settings(sender_name="Town Hall", reply_to="desk@example.org", **values)
    run(office)
    (mail,) = office.smtp.received
    assert (mail.sender, mail.message["From"]) == (sender, f"Town Hall <{sender}>")
    assert mail.message["Reply-To"] == "desk@example.org"


def test_with_no_sender_mail_waits_and_uses_no_attempt(office):
    office.set_env(MAIL_FROM=None)
    office.apply(*booking(reminders=[]))
    assert run(office) == []
    assert office.only(status="queued")["attempts"] == []
    office.settings(company_email="office@example.org")
    assert len(run(office)) == 1


def test_mail_to_a_person_with_no_address_is_skipped_with_the_reason(office):
    assert office.apply(person(email=None), event(reminders=["7d", "24h"]), registration(), notice()).mails == 0
    office.apply(edit("event", "workshop", end="2027-05-03T15:00"))
    assert run_at(office, WEEK) == []
    skipped = office.history(status="skipped", to=None, reason="There is no email address to send it to.")
    assert {entry["kind"] for entry in skipped} == {
        "registration.confirmed",
        "notice",
        "event.changed",
        "event.reminder",
    }
    office.apply(person())
    assert run_at(office, DAY) == ["Reminder: Spring workshop"]


@pytest.mark.parametrize(("scope", "confirmation"), [("opted out", "sent"), ("suppressed", "suppressed")])
def test_an_opt_out_skips_reminders_and_a_suppression_skips_everything(office, scope, confirmation):
    suppressions.block("Zoe@example.org", suppressions.Scope(scope), "Asked by phone")
    db.session.commit()
    office.apply(*booking(reminders=["7d"]))
    run_at(office, WEEK)
    assert outcomes(office, "registration.confirmed") == [confirmation]
    assert office.only(kind="event.reminder", status="skipped")["cause"] == scope


def test_an_opt_out_outlasts_the_same_record_and_a_new_address(office):
    office.apply(*booking(), notify=False)
    opting.choose(office.get(Person, "zoe"), opted_out=True, by="Ines", reason="Asked by phone")
    db.session.commit()
    office.apply(*booking())
    assert run_at(office, WEEK) == []
    office.apply(person(email="new@example.org"))
    assert run_at(office, DAY) == []
    assert len(office.history(status="skipped")) == 2
