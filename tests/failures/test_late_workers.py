from tests.support.outbox import copies, outcomes, statuses
from tests.support.records import crowd, edit, notices_to
from tests.support.services import wait_until
from tests.support.smtp import SmtpServer
from webapp.db import db
from webapp.delivery import heartbeats, pool
from webapp.jobs import takeover
from webapp.outbox.models import Notification


def stuck_with_two_marked(office):
    """The first mail awaits its reply, and the second's envelope has gone out behind it."""
    office.smtp.wait_for(1)
    marked = db.session.query(Notification).where(Notification.handed_over_at.is_not(None))
    wait_until(lambda: marked.count() == 2 and statuses(office) == {"processing": 4})


def prepare(office, monkeypatch):
    monkeypatch.setattr(pool, "STALE_SECONDS", 0)
    monkeypatch.setattr(heartbeats, "BEAT_SECONDS", 0.2)
    office.set_env(SMTP_CONNECTIONS=1)
    office.settings(profile="manual")
    office.smtp.hold()
    office.apply(*notices_to(*crowd(4)))


def outlive_the_backstop(office):
    office.wait(minutes=31)
    wait_until(lambda: takeover.from_the_dead() or "processing" not in statuses(office))


def test_a_late_acceptance_cancels_the_retry(office, monkeypatch):
    prepare(office, monkeypatch)
    office.settings(bcc_emails=["archive@example.org"])
    with office.worker():
        stuck_with_two_marked(office)
        office.settings(mailer_on=False)
        outlive_the_backstop(office)
        assert outcomes(office.only(to="guest0@example.org")) == ["unconfirmed"]
        office.smtp.release()
        wait_until(lambda: office.history(status="sent"))
    office.settings(mailer_on=True)
    office.wait(minutes=11)
    office.drain()
    first = office.only(to="guest0@example.org")
    assert (first["verdict"], outcomes(first), "came back" in str(first["notes"])) == ("accepted", ["sent"], True)
    assert copies(office.smtp) == dict.fromkeys(crowd(4), 1) | {"archive": 4}


def test_a_worker_that_outlives_its_claim_neither_sends_nor_overwrites(office, monkeypatch):
    prepare(office, monkeypatch)
    with SmtpServer() as other, office.worker():
        stuck_with_two_marked(office)
        office.set_env(SMTP_URL=other.url, SMTP_CONNECTIONS=2)
        outlive_the_backstop(office)
        office.wait(minutes=10)
        office.tick()
        settled = [entry["attempts"] for entry in office.history(status="sent")]
        office.smtp.release()
        wait_until(lambda: "no longer held" in str(office.history()))
    assert copies(office.smtp) == {"guest0": 1}
    assert copies(other) == dict.fromkeys(crowd(4), 1)
    assert [entry["attempts"] for entry in office.history()] == settled


def test_mail_that_waited_behind_a_slow_reply_is_checked_again(office, monkeypatch):
    prepare(office, monkeypatch)
    monkeypatch.setattr(pool, "FRESH_SECONDS", 0)
    with office.worker():
        stuck_with_two_marked(office)
        office.apply(edit("person", "guest1", active=False), edit("person", "guest2", active=False))
        office.smtp.release()
        wait_until(lambda: set(statuses(office)) <= {"sent", "cancelled"})
    assert [outcomes(entry) for entry in office.history()] == [["sent"], [], [], ["sent"]]
    assert copies(office.smtp) == {"guest0": 1, "guest3": 1}
