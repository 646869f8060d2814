import pytest
from sqlalchemy import select

from tests.support.records import booking, edit, event, notice, person, registration
from tests.support.reminders import DAY, HOURS, WEEK, outcomes, planned, run, run_at
from webapp import records
from webapp.accounts.permissions import COMMAND_LINE, Actor
from webapp.audit import AuditEntry
from webapp.db import db
from webapp.events.models import Event
from webapp.outbox import actions


def test_a_person_hears_of_each_status_and_only_the_confirmed_get_the_link(office):
    office.apply(person(), event(join_link="https://meet.example.org/a", reminders=[]))
    for status in ("waiting", "confirmed", "cancelled"):
        office.apply(registration(status=status))
        run(office)
        assert office.history()[-1]["kind"] == f"registration.{status}"
    assert [b"meet.example.org" in mail.data for mail in office.smtp.received] == [False, True, False]
    assert "a place has come free" in office.smtp.received[1].text


def test_a_status_that_goes_back_and_forth_notifies_each_time(office):
    office.apply(*booking(), notify=False)
    for status in ("waiting", "confirmed", "waiting"):
        office.apply(registration(status=status))
        assert len(run(office)) == 1


def test_of_changes_made_before_any_mail_went_only_the_last_is_told(office):
    office.apply(*booking(), registration(status="waiting"), registration(status="confirmed"))
    assert len(run(office)) == 1
    assert outcomes(office, "registration.confirmed") == ["superseded", "sent"]
    assert outcomes(office, "registration.waiting") == ["no longer true"]


@pytest.mark.parametrize("status", ["confirmed", "waiting"])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (registration("flaky", status="cancelled"), "no longer true"),
        (edit("person", "flaky", active=False), "person inactive"),
        (edit("event", "workshop", cancelled=True), "event cancelled"),
        (edit("event", "workshop", start="2027-03-01T10:00"), "event over"),
    ],
)
def test_a_retry_is_cancelled_when_it_is_no_longer_true(office, status, change, cause):
    office.apply(person("flaky"), event(), registration("flaky", status=status))
    assert office.tick().failed == 1
    office.apply(change, notify=False)
    assert run_at(office, "2027-04-01T09:00") == []
    assert office.only(kind=f"registration.{status}", status="cancelled", cause=cause)["reason"]


def test_a_cancellation_is_not_sent_once_the_booking_is_restored(office):
    office.apply(*booking(), notify=False)
    office.apply(registration(status="cancelled"))
    office.apply(registration(status="confirmed"), notify=False)
    assert run(office) == []


def test_a_resend_is_checked_again(office):
    office.apply(*booking(reminders=[]))
    run(office)
    office.apply(registration(status="cancelled"), notify=False)
    actions.resend(office.row(), "Ines")
    db.session.commit()
    assert run(office) == []
    assert outcomes(office, "registration.confirmed") == ["sent", "no longer true"]


@pytest.mark.parametrize(
    ("times", "mails"),
    [
        ({"start": "2027-04-01T07:00"}, 0),
        ({"start": "2027-04-01T07:00", "end": "2027-04-01T12:00"}, 1),
        ({"start": "2027-04-01", "timezone": "Asia/Tokyo"}, 1),
        ({"start": "2027-03-31"}, 0),
        ({"start": None}, 1),
        ({"cancelled": True}, 0),
    ],
)
def test_a_booking_is_confirmed_unless_the_event_is_over_or_cancelled(office, times, mails):
    assert office.apply(*booking(**times)).mails == len(run(office)) == mails


def test_an_unverified_person_still_hears_of_their_booking(office):
    office.apply(person(verified=False), event(), registration())
    assert len(run(office)) == 1


def test_a_booking_that_rolls_back_and_is_submitted_again_gives_one_mail(office):
    def fail_after_writing():
        with records.changing(COMMAND_LINE) as change:
            records.apply_to(change, records.numbered(*booking()))
            raise ConnectionError

    with pytest.raises(ConnectionError):
        fail_after_writing()
    assert run(office) == []
    office.apply(*booking())
    assert len(run(office)) == 1


def test_saving_without_notifying_is_recorded_and_still_plans_reminders(office):
    ines = Actor("Ines", frozenset({"events"}))
    office.apply(*booking(), notify=False, actor=ines)
    assert planned(office) == [WEEK, DAY, HOURS]
    office.apply(person("ann"), registration("ann"), notify=False, actor=ines)
    assert office.apply(edit("event", "workshop", cancelled=True), notify=False, actor=ines).withheld == 2
    office.apply(edit("event", "workshop", title="Nobody would be told"), notify=False, actor=ines)
    assert run(office) == []
    about = f"event:{office.get(Event, 'workshop').id}"
    entries = db.session.scalars(select(AuditEntry).order_by(AuditEntry.id)).all()
    assert {(entry.actor, entry.action, entry.about) for entry in entries} == {
        ("Ines", "saved without notifying", about)
    }
    assert [entry.detail for entry in entries] == ["1 mail was not sent"] * 2 + ["2 mails were not sent"]


@pytest.mark.parametrize("ending", ["\n", "\r\nBcc: eve@example.org"])
def test_a_line_break_in_a_title_makes_no_header(office, ending):
    office.apply(*booking(title=f"Talk{ending}"), notice(subject=f"Talk{ending}"))
    assert [subject.removeprefix("Registration confirmed: ") for subject in run(office)] == [
        " ".join(f"Talk{ending}".split())
    ] * 2
    assert [(mail.message["Bcc"], mail.recipients) for mail in office.smtp.received] == [
        (None, ["zoe@example.org"])
    ] * 2
