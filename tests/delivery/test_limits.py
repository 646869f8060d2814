import pytest
from sqlalchemy import update

from tests.support.outbox import SEVEN_DAYS_BEFORE, at_once, copies, holds, outcomes, statuses
from tests.support.processes import on_postgresql
from tests.support.records import crowd, event, notices_to, person, registration
from tests.support.services import wait_until
from webapp import clock, config
from webapp.db import db
from webapp.delivery import heartbeats, leases
from webapp.jobs import tick
from webapp.outbox import states
from webapp.outbox.models import Notification


@pytest.mark.parametrize(("period", "seconds"), [("minute", 60), ("day", 86_400)])
def test_one_limit_holds_over_all_senders_and_waiting_uses_no_attempts(office, period, seconds):
    office.settings(**{f"limit_per_{period}": 10})
    office.set_env(SMTP_CONNECTIONS=30)
    office.apply(*notices_to(*crowd(25)))
    at_once(office, tick.tick, 3)
    assert statuses(office) == {"sent": 9, "queued": 16}  # One is kept for immediate mail.
    assert list(holds()) == [f"{period}_limit"]
    office.wait(seconds=seconds - 30)
    assert office.tick().due == 0
    office.wait(seconds=30)
    at_once(office, tick.tick, 3)
    assert len(office.smtp.received) == 18
    assert {tuple(outcomes(entry)) for entry in office.history()} == {(), ("sent",)}


def test_immediate_mail_goes_ahead_of_the_bulk(office):
    office.settings(limit_per_minute=2)
    guests = [record for name in crowd(5) for record in (person(name), registration(name))]
    office.apply(event(reminders=["7d"]), *guests, notify=False)
    office.move_to(SEVEN_DAYS_BEFORE)
    office.apply(*notices_to(*crowd(25, "bulk")))
    office.apply(*notices_to("ann", "zoe"))
    office.tick()
    assert copies(office.smtp) == {"ann": 1, "zoe": 1}


def test_senders_at_once_share_the_connections_and_send_each_mail_once(office):
    office.set_env(SMTP_CONNECTIONS=2)
    office.smtp.rtt = 0.002
    office.apply(*notices_to(*crowd(60)))
    at_once(office, office.drain, 3)
    assert copies(office.smtp) == dict.fromkeys(crowd(60), 1)
    assert office.smtp.peak_open == 2


def test_what_a_dead_worker_held_soon_stops_counting_against_the_minute(office):
    office.settings(limit_per_minute=3)
    office.apply(*notices_to(*crowd(3)))
    db.session.execute(update(Notification).values(states.claimed(1, "elsewhere", "default", clock.now())))
    office.apply(*notices_to("zoe"))
    assert office.tick().sent == 0
    office.wait(minutes=3)
    assert office.tick().sent == 1


def test_immediate_mail_goes_ahead_of_what_a_worker_has_claimed_already(office):
    office.set_env(SMTP_CONNECTIONS=1)
    office.smtp.hold()
    office.apply(*notices_to(*crowd(30)))
    with office.worker():
        wait_until(lambda: statuses(office)["processing"] >= 4)  # Two are on the wire, and the pool is full.
        office.apply(*notices_to("zoe"))
        wait_until(lambda: office.only(to="zoe@example.org")["status"] == "processing")
        office.smtp.release()
        assert office.smtp.wait_for(3)[2].recipients == ["zoe@example.org"]


@on_postgresql
def test_a_worker_whose_clock_is_ahead_still_counts_the_others_connections(office):
    account = config.current().mail_accounts["default"]
    assert len(leases.acquire(account, 3, "on time")) == 3
    office.wait(minutes=2)
    assert leases.acquire(account, 3, "ahead") == []


def test_a_connection_whose_lease_has_lapsed_ends_and_its_mail_goes_on_a_new_one(office, monkeypatch):
    monkeypatch.setattr(leases, "RENEW_SECONDS", 0.05)
    office.set_env(SMTP_CONNECTIONS=1)
    office.smtp.rtt = 0.02
    office.apply(*notices_to(*crowd(100)))
    with office.worker():
        office.smtp.wait_for(3)
        db.session.execute(update(leases.Lease).values(expires_at=heartbeats.shared_time(-leases.LIFE)))
        db.session.commit()
        wait_until(lambda: statuses(office) == {"sent": 100})
    assert (office.smtp.connections > 1, copies(office.smtp)) == (True, dict.fromkeys(crowd(100), 1))
