from datetime import timedelta

import pytest

from tests.support.outbox import SEVEN_DAYS_BEFORE, at_once, copies, holds, outcomes, statuses
from tests.support.records import booking, crowd, notices_to
from tests.support.secure_smtp import Handler, aiosmtpd
from tests.support.services import wait_until
from tests.support.smtp import SILENCE, Session
from webapp import clock, config
from webapp.db import db
from webapp.delivery import leases, pool
from webapp.outbox import pauses, suppressions

RELAY_DENIED = "554 5.7.1 Relay access denied"
FAULTS = [
    ("dot", "554 5.2.0 STOREDRV.Submission.Exception:SubmissionQuotaExceededException", "quota spent"),
    ("data", "550 5.4.5 Daily user sending limit exceeded", "quota spent"),
    ("mail", "530 5.7.0 Authentication required", "login refused"),
    ("mail", "553 5.7.1 Sender address rejected: not owned by user", "sender refused"),
    ("rcpt", RELAY_DENIED, "relaying denied"),
    ("dot", "432 4.3.2 Concurrent connections limit exceeded", "throttled"),
    ("mail", "421 4.7.0 Try again later", "throttled"),
    ("greeting", "421 4.7.0 Try again later", "throttled"),
]


@pytest.mark.parametrize(("stage", "reply", "cause"), FAULTS)
def test_a_fault_of_the_account_pauses_and_fails_nothing_for_good(office, stage, reply, cause):
    office.set_env(SMTP_CONNECTIONS=1)
    office.settings(event_attempts=1)
    office.smtp.script(stage, reply)
    office.apply(*notices_to(*crowd(12)))
    office.drain()
    assert statuses(office) == {"failed": 1, "queued": 11}
    assert reply in office.only(status="failed")["attempts"][0]["detail"]
    assert cause in holds()["paused"]
    office.drain()
    assert "paused" in holds()
    assert not suppressions.find(entry["to"] for entry in office.history())
    office.smtp.script_clear()
    office.drain()
    assert copies(office.smtp) == dict.fromkeys(crowd(12), 1)
    assert not holds()


def test_a_worker_probes_a_server_that_is_down_and_resumes_by_itself(office):
    office.smtp.stop()
    with office.worker():
        office.apply(*notices_to(*crowd(30)))
        wait_until(lambda: "paused" in holds())
        office.wait(seconds=16)
        wait_until(
            lambda: holds() and pauses.current()["default"].probes == 1 and not office.history(status="processing")
        )
        assert statuses(office) == {"failed": 1, "queued": 29}
        office.smtp.start()
        office.wait(seconds=31)
        wait_until(lambda: statuses(office) == {"sent": 30})
    assert sum(len(entry["attempts"]) for entry in office.history()) == 31
    assert not holds()


def test_a_worker_that_starts_probes_at_once(office):
    office.smtp.stop()
    office.apply(*notices_to("zoe"))
    for _ in range(5):
        office.tick()
    assert pauses.current()["default"].probe_at > clock.now() + timedelta(minutes=4)
    office.smtp.start()
    with office.worker():
        wait_until(lambda: statuses(office) == {"sent": 1} and not holds(), 20)


def test_a_pause_ends_even_with_no_mail_left_to_probe_with(office):
    office.smtp.stop()
    office.apply(*booking(reminders=["7d"]), notify=False)
    office.move_to(SEVEN_DAYS_BEFORE)
    office.tick()
    office.settings(event_reminders=False)
    office.tick()
    assert "paused" in holds()
    office.smtp.start()
    office.tick()
    assert not holds()


@pytest.mark.parametrize("others", [3, 30], ids=["immediate", "bulk"])
def test_one_mail_that_is_always_refused_does_not_hold_the_queue(office, monkeypatch, others):
    rcpt = Session.rcpt
    monkeypatch.setattr(Session, "rcpt", lambda self, to: RELAY_DENIED if "poison" in to else rcpt(self, to))
    office.settings(profile="manual")
    office.apply(*notices_to("poison"))
    office.tick()
    office.apply(*notices_to(*crowd(others)))
    with office.worker():
        office.wait(seconds=16)
        wait_until(lambda: statuses(office) == {"sent": others, "failed": 1} and not holds(), 15)
    assert all(outcomes(entry) == ["sent"] for entry in office.history(status="sent"))
    assert office.only(status="failed")["next_attempt_at"]


def test_a_pause_by_hand_ends_only_by_hand(office):
    pauses.pause_everything("restored", "This is a copy.", clock.now())
    office.apply(*notices_to("zoe"))
    office.wait(days=1)
    assert office.tick().due == 0
    pauses.resume_by_hand("Ines")
    assert office.tick().sent == 1


def test_a_server_that_takes_fewer_connections_slows_sending_and_pauses_nothing(office):
    office.smtp.max_connections, office.smtp.rtt = 1, 0.002
    office.apply(*notices_to(*crowd(20)))
    office.tick()
    assert [outcomes(entry) for entry in office.history()] == [["sent"]] * 20


def test_a_sender_that_another_has_left_no_connection_pauses_nothing(office):
    office.set_env(SMTP_CONNECTIONS=16)
    office.smtp.max_connections, office.smtp.rtt = 1, 0.005
    office.apply(*notices_to(*crowd(60)))
    at_once(office, office.drain)
    office.drain()
    assert [outcomes(entry) for entry in office.history()] == [["sent"]] * 60
    assert not holds()


def test_a_server_that_is_down_pauses_sending_though_another_worker_holds_a_lease(office, monkeypatch):
    monkeypatch.setattr(pool, "CROWDED_SECONDS", 0.5)
    monkeypatch.setattr(leases, "LIFE", timedelta(hours=1))
    leases.acquire(config.current().mail_accounts["default"], 1, clock.now())
    db.session.commit()
    office.smtp.stop()
    office.apply(*notices_to("zoe"))
    with office.worker():
        assert "server unreachable" in wait_until(lambda: holds().get("paused"))


def test_other_workers_excuse_a_silent_server_only_once_however_long_connecting_takes(office, monkeypatch):
    monkeypatch.setattr(pool, "CROWDED_SECONDS", 0.01)
    monkeypatch.setattr(leases, "LIFE", timedelta(hours=1))
    office.set_env(SMTP_URL=f"{office.smtp.url}?timeout=0.2")
    leases.acquire(config.current().mail_accounts["default"], 1, clock.now())
    db.session.commit()
    office.smtp.script("greeting", SILENCE)
    office.apply(*notices_to("zoe"))
    with office.worker():
        assert "server unreachable" in wait_until(lambda: holds().get("paused"))
    assert office.smtp.connections == 2


def test_a_refused_login_is_tried_again_by_one_probe_and_sending_resumes_once_it_works(office):
    handler = Handler("changed")
    with aiosmtpd(handler) as host:
        office.set_env(SMTP_URL=f"smtp://office:hunter2@{host}")
        office.apply(*notices_to(*crowd(12)))
        office.tick()
        logins = len(handler.logins)
        office.tick()
        assert len(handler.logins) == logins + 1
        assert "login refused" in holds()["paused"]
        assert sum(len(entry["attempts"]) for entry in office.history()) == 1
        assert "hunter2" not in str([office.history(), holds()])
        handler.password = "hunter2"
        office.tick()
    assert (statuses(office), len(handler.received)) == ({"sent": 12}, 12)


def test_a_pause_is_probed_though_the_intervals_batch_is_spent(office):
    office.settings(event_batch=1, continue_full_batches=False)
    office.apply(*booking(reminders=["7d"]), *booking("ann", reminders=["7d"]), notify=False)
    office.move_to(SEVEN_DAYS_BEFORE)
    office.smtp.stop()
    with office.worker():
        wait_until(lambda: "paused" in holds())
        office.smtp.start()
        office.wait(seconds=16)
        wait_until(lambda: not holds())
