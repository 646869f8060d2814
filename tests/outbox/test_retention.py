from sqlalchemy import func, select

from tests.support.outbox import SEVEN_DAYS_BEFORE, statuses
from tests.support.records import booking, crowd, edit, notice, notices_to, person
from webapp.db import db
from webapp.outbox import retention
from webapp.outbox.models import Attempt, Notification, StoredMessage


def rows(model):
    return db.session.scalar(select(func.count()).select_from(model))


def test_by_default_everything_is_kept(office):
    office.apply(*notices_to("zoe"))
    office.tick()
    office.wait(days=4000)
    assert office.tick().purged == 0
    assert rows(Notification) == 1


def test_old_finished_mail_goes_with_its_attempts_bytes_and_copies(office, monkeypatch):
    monkeypatch.setattr(retention, "CHUNK", 2)
    office.settings(retention_days=30, bcc_emails=["archive@example.org"])
    office.apply(*notices_to("reject", *crowd(3)), person("nobody", email=None), notice("nobody"))
    office.tick()
    office.wait(days=29)
    office.settings(bcc_emails=[])
    office.apply(*notices_to("zoe"))
    assert office.tick().purged == 0
    office.wait(days=2)
    assert office.tick().purged == 5
    assert office.only()["to"] == "zoe@example.org"
    assert [rows(model) for model in (Notification, Attempt, StoredMessage)] == [1, 1, 1]


def test_pending_mail_stays_however_old(office):
    office.settings(retention_days=1, event_retry_minutes=[43_200])
    office.apply(*notices_to("tempfail"))
    office.apply(*booking(reminders=["7d"]), notify=False)
    office.tick()
    office.settings(mailer_on=False)
    office.apply(*notices_to("ann"))
    office.wait(days=10)
    assert office.tick().purged == 0
    assert statuses(office) == {"failed": 1, "scheduled": 1, "queued": 1}


def test_it_is_checked_at_most_once_in_a_day(office):
    office.apply(*notices_to("zoe"))
    office.tick()
    office.wait(hours=12)
    office.settings(retention_days=1)
    assert office.tick().purged == 0
    office.wait(hours=23)
    assert office.tick().purged == 0
    office.wait(hours=1)
    assert office.tick().purged == 1


def test_a_purge_never_causes_a_reminder_to_be_sent_again(office):
    office.settings(retention_days=1)
    office.apply(*booking(reminders=["7d"]), notify=False)
    office.move_to(SEVEN_DAYS_BEFORE)
    office.tick()
    office.wait(days=2)
    assert office.tick().purged == 1
    office.move_to("2027-04-25T00:00Z")  # Even a clock that is set back must not bring it round again.
    office.apply(edit("event", "workshop", reminders_on=False))
    office.apply(edit("event", "workshop", reminders_on=True))
    assert office.history() == []
