import pytest

from tests.support.outbox import SEVEN_DAYS_BEFORE, at_once, copies, holds, outcomes, statuses
from tests.support.records import booking, crowd, edit, notice, notices_to, person, registration
from tests.support.services import wait_until
from webapp import records
from webapp.accounts.permissions import COMMAND_LINE
from webapp.db import db
from webapp.delivery import messages
from webapp.jobs import tick
from webapp.outbox import drafts
from webapp.outbox.composing import compose
from webapp.outbox.drafts import Draft
from webapp.outbox.kinds import KINDS


def draft(**more):
    return Draft("notice", None, "person:1", {"notice": 1, "revision": 1}, "Zoe", "zoe@example.org", "Hello", **more)


def test_a_reminder_is_scheduled_then_queued_then_processing_and_sent_only_once_accepted(office):
    office.apply(*booking(reminders=["7d"]), notify=False)
    office.tick()
    assert office.only()["status"] == "scheduled"
    office.settings(mailer_on=False)
    office.move_to(SEVEN_DAYS_BEFORE)
    office.tick()
    assert office.only()["status"] == "queued"
    office.settings(mailer_on=True)
    office.smtp.hold()
    with office.worker():
        office.smtp.wait_for(1)
        assert office.only()["status"] == "processing"
        office.smtp.release()
        wait_until(lambda: office.history(status="sent"))


def test_an_attempt_records_its_time_trigger_server_reply_and_duration(office):
    office.smtp.rtt = 0.01
    office.smtp.script("dot", "250-2.0.0 Accepted\n250 2.0.0 as 4F2A")
    office.apply(*notices_to("zoe"))
    office.tick()
    [attempt] = office.only(status="sent")["attempts"]
    assert attempt["at"].startswith("2027-04-01T08:0")
    assert (attempt["outcome"], attempt["trigger"]) == ("sent", "immediate")
    assert f"127.0.0.1:{office.smtp.port}" in attempt["server"]
    assert "Accepted" in attempt["detail"]
    assert "4F2A" in attempt["detail"]
    assert attempt["duration_ms"] >= 10


def test_attempts_name_the_schedule_or_the_user_who_started_them(office):
    office.apply(*notices_to("tempfail"))
    office.tick()
    office.wait(minutes=10)
    office.tick()
    office.wait(minutes=30)
    tick.tick("Ines")
    assert [attempt["trigger"] for attempt in office.only()["attempts"]] == ["immediate", "schedule", "Ines"]


def test_mail_with_no_address_is_skipped_with_the_reason(office):
    office.apply(person(email=None), notice())
    office.tick()
    assert "no email address" in office.only(status="skipped")["reason"]
    assert not office.smtp.received


def test_the_same_thing_is_queued_once_even_by_two_at_once(office):
    def add():
        added = drafts.add([draft(), draft()])
        db.session.commit()
        return added

    assert sorted(map(len, at_once(office, add))) == [0, 1]
    assert len(office.history()) == 1


def test_a_cancelled_notification_frees_its_hash(office):
    office.apply(*booking(reminders=["7d"]), notify=False)
    office.apply(registration(status="cancelled"), notify=False)
    office.apply(registration(status="confirmed"), notify=False)
    assert [entry["status"] for entry in office.history()] == ["cancelled", "scheduled"]


def test_a_change_that_rolls_back_and_is_submitted_again_mails_once(office):
    def fail_before_the_commit():
        with records.changing(COMMAND_LINE) as change:
            records.apply_to(change, records.numbered(*booking(reminders=[])))
            raise ConnectionError

    with office.worker():
        with pytest.raises(ConnectionError):
            fail_before_the_commit()
        assert office.history() == []
        office.apply(*booking(reminders=[]))
        wait_until(lambda: office.history(status="sent"))
    assert copies(office.smtp) == {"zoe": 1}


def test_an_attempt_goes_to_the_current_address(office):
    office.apply(*notices_to("tempfail"))
    office.tick()
    office.apply(edit("person", "tempfail", email="new@example.org"))
    office.wait(minutes=10)
    office.tick()
    assert outcomes(office.only(to="new@example.org")) == ["failed", "sent"]


@pytest.mark.parametrize("change", [registration("flaky", status="cancelled"), edit("person", "flaky", active=False)])
def test_a_pending_retry_is_cancelled_once_it_is_no_longer_valid(office, change):
    office.apply(*booking("flaky", reminders=[]))
    office.tick()
    office.apply(change, notify=False)
    office.wait(minutes=10)
    office.tick()
    entry = office.only(status="cancelled")
    assert entry["reason"]
    assert outcomes(entry) == ["failed"]
    assert not office.smtp.received


@pytest.mark.parametrize("step", ["check", "compose"])
def test_one_mail_that_raises_fails_with_its_cause_and_nineteen_go(office, monkeypatch, step):
    def raising(real):
        def call(mail, *more):
            if mail.to_address == "guest7@example.org":
                raise ValueError("a \0\ud800 bad value")
            return real(mail, *more)

        return call

    kind = KINDS["notice"]
    if step == "check":
        broken = type(kind)(**vars(kind) | {"review": lambda *batch: raising(kind.review(*batch))})
        monkeypatch.setitem(KINDS, "notice", broken)
    else:
        monkeypatch.setattr(messages, "compose", raising(compose.compose))
    office.apply(*notices_to(*crowd(20)))
    office.tick()
    assert statuses(office) == {"sent": 19, "failed": 1}
    assert "bad value" in office.only(status="failed")["reason"]


@pytest.mark.parametrize("reply", ["550 5.1.1 No \0 such user", "550 5.4.5 Daily \0 sending quota exceeded"])
def test_a_reply_that_a_database_cannot_hold_is_still_recorded(office, reply):
    office.smtp.script("rcpt", reply)
    office.apply(*notices_to("zoe"))
    office.tick()
    assert outcomes(office.only(status="failed")) == ["failed"]


def test_the_sender_is_the_first_that_is_set(office):
    for number, chosen in enumerate(({}, {"company_email": "firm@example.org"}, {"smtp_email": "smtp@example.org"})):
        office.settings(**chosen)
        office.apply(*notices_to(f"guest{number}"))
        office.tick()
    senders = ["postbook@example.org", "firm@example.org", "smtp@example.org"]
    assert [mail.sender for mail in office.smtp.received] == senders


def test_the_sender_name_and_reply_to_are_in_the_headers_with_date_and_message_id(office):
    office.settings(sender_name="Town Hall", reply_to="desk@example.org")
    office.apply(*notices_to("zoe"))
    office.tick()
    message = office.smtp.received[0].message
    assert (message["From"], message["Reply-To"]) == ("Town Hall <postbook@example.org>", "desk@example.org")
    assert message["Date"].datetime.date().isoformat() == "2027-04-01"
    assert message["Message-ID"] == office.only()["message_id"]


@pytest.mark.parametrize(
    ("unset", "hold"), [("SMTP_URL", "no_server"), ("MAIL_FROM", "no_sender"), (None, "mailer_off")]
)
def test_mail_waits_as_queued_and_says_why(office, unset, hold):
    before = dict(office.env)
    office.set_env(**{unset: None}) if unset else office.settings(mailer_on=False)
    office.apply(*notices_to("zoe"))
    [run] = office.drain()
    assert (run.due, run.waiting, list(holds())) == (0, 1, [hold])
    assert office.only(status="queued")["attempts"] == []
    office.set_env(**before)
    office.settings(mailer_on=True)
    assert office.tick().sent == 1


def test_only_mail_that_needs_a_link_waits_for_the_sites_address(office):
    office.set_env(BASE_URL=None)
    office.settings(mailer_on=False)
    office.apply(*notices_to("ann", "zoe"))
    office.row(to="zoe@example.org").needs_link = True
    db.session.commit()
    office.settings(mailer_on=True)
    office.drain()
    assert (copies(office.smtp), list(holds())) == ({"ann": 1}, ["no_url"])
    assert office.only(status="queued")["attempts"] == []
    office.settings(site_url="https://example.org")
    assert office.tick().sent == 1
