from datetime import timedelta

import pytest
from sqlalchemy import update
from sqlalchemy.exc import OperationalError

from tests.support.heartbeats import beat
from tests.support.outbox import at_once, copies, minutes_to_retry, outcomes, statuses
from tests.support.records import notices_to
from tests.support.services import wait_until
from webapp import clock
from webapp.db import db
from webapp.delivery import dispatcher, heartbeats, leases, recorder
from webapp.jobs import background, run_log, takeover
from webapp.outbox.models import Notification


@pytest.fixture
def leave_with(office, monkeypatch):
    """Has mail sent to these names, and left unrecorded with a worker on another machine whose clock may be wrong."""

    def leave(*names, clock_ahead=timedelta()):
        office.apply(*notices_to(*names))
        with monkeypatch.context() as dead:
            dead.setattr(recorder, "record", lambda *_: set())
            office.tick()
        db.session.execute(update(Notification).values(held_by="elsewhere", claimed_at=clock.now() + clock_ahead))
        beat(clock_ahead=clock_ahead)

    return leave


def dies():
    beat(seconds_ago=36, missed_seconds_ago=16)


def test_mail_known_to_be_accepted_is_recovered_as_sent_with_its_bcc_copy(office, leave_with):
    office.settings(bcc_emails=["archive@example.org"])
    leave_with("zoe")
    assert (office.tick().recovered, statuses(office)) == (0, {"processing": 1})
    dies()
    assert office.tick().recovered == 1
    [attempt] = office.only(status="sent")["attempts"]
    assert (attempt["outcome"], attempt["detail"]) == ("sent", "250 2.0.0 Queued as 1")
    assert copies(office.smtp) == {"zoe": 1, "archive": 1}


def test_mail_with_no_reply_keeps_its_retry_wait_and_the_rest_goes_at_once(office, leave_with):
    leave_with("drop", "flaky")
    dies()
    assert office.tick().recovered == 2
    in_doubt = office.only(status="failed", to="drop@example.org")
    assert (outcomes(in_doubt), minutes_to_retry(in_doubt)) == (["unconfirmed"], 10)
    assert outcomes(office.only(status="sent", to="flaky@example.org")) == ["sent"]
    assert "elsewhere" not in [process.name for process in heartbeats.everyone()]


def test_two_recoveries_at_once_record_one_attempt(office, leave_with):
    leave_with("drop")
    dies()
    assert sorted(at_once(office, takeover.from_the_dead)) == [0, 1]
    assert (outcomes(office.only()), office.only()["notes"]) == (["unconfirmed"], [])


def test_after_an_outage_a_silent_worker_gets_time_to_report(office, leave_with):
    leave_with("drop")
    beat(seconds_ago=600)
    assert [takeover.from_the_dead() for _ in range(2)] == [0, 0]
    assert [process.liveness for process in heartbeats.everyone()] == ["missing"]
    beat()
    assert (takeover.from_the_dead(), statuses(office)) == (0, {"processing": 1})


def test_tick_gives_a_silent_worker_that_time_and_then_recovers_its_mail(office, leave_with, monkeypatch):
    monkeypatch.setattr(heartbeats, "TIME_TO_REPORT", timedelta(seconds=0.5))
    leave_with("flaky")
    beat(seconds_ago=21)
    assert office.tick().summary == "1 due, 1 sent, 0 failed, 0 cancelled, 1 recovered, 0 purged"


@pytest.mark.parametrize("minutes", [-32, 32])
def test_a_wrong_clock_makes_a_worker_look_neither_dead_nor_alive(office, leave_with, minutes):
    ahead = timedelta(minutes=minutes)
    leave_with("drop", clock_ahead=ahead)
    assert (takeover.from_the_dead(), heartbeats.live_workers()) == (0, 1)
    beat(seconds_ago=36, missed_seconds_ago=16, clock_ahead=ahead)
    assert (heartbeats.live_workers(), takeover.from_the_dead()) == (0, 1)


def test_a_living_worker_keeps_its_mail_until_the_backstop(office, leave_with):
    leave_with("flaky")
    for minutes, recovered in ((29, 0), (1, 1)):
        office.wait(minutes=minutes)
        beat()
        assert takeover.from_the_dead() == recovered


def test_mail_that_names_no_holder_is_recovered_at_the_backstop(office, leave_with):
    leave_with("flaky")
    db.session.execute(update(Notification).values(held_by=None))
    db.session.commit()
    assert takeover.from_the_dead() == 0
    office.wait(minutes=30)
    assert takeover.from_the_dead() == 1


@pytest.mark.parametrize("profile", ["automatic", "manual"])
def test_a_worker_takes_over_mail_jobs_and_connections_by_itself(office, leave_with, monkeypatch, profile):
    monkeypatch.setattr(heartbeats, "BEAT_SECONDS", 0.1)
    monkeypatch.setattr(heartbeats, "TIME_TO_REPORT", timedelta(seconds=0.3))
    monkeypatch.setattr(leases, "LIFE", timedelta(hours=1))
    done = []
    background.handler("count")(lambda: done.append(1))
    office.settings(profile=profile)
    leave_with("flaky")
    leases.acquire(office.app.config["POSTBOOK"].mail_accounts["default"], 3, "elsewhere")
    held = {"due_at": clock.now() + timedelta(minutes=30), "held_by": "elsewhere"}
    db.session.add(background.BackgroundJob(name="count", arguments={}, **held))
    db.session.commit()
    with office.worker():
        beat(seconds_ago=21)
        wait_until(lambda: statuses(office) == {"sent": 1} and done)
    assert sum(run.recovered for run in db.session.query(run_log.Run)) == len(done) == 1


def test_a_claim_whose_commit_got_no_answer_is_released_by_its_own_worker(office, monkeypatch):
    monkeypatch.setattr(heartbeats, "BEAT_SECONDS", 0.1)
    claim = dispatcher._claim  # noqa: SLF001

    def lose_the_answer(*arguments):
        if (made := claim(*arguments)).messages:
            monkeypatch.setattr(dispatcher, "_claim", claim)
            raise OperationalError("COMMIT", None, OSError("the connection was lost"))
        return made

    monkeypatch.setattr(dispatcher, "_claim", lose_the_answer)
    office.set_env(SMTP_CONNECTIONS=2)
    with office.worker():
        office.apply(*notices_to("zoe"))
        wait_until(lambda: statuses(office) == {"sent": 1})
    assert ("no attempt used" in str(office.only()["notes"]), copies(office.smtp)) == (True, {"zoe": 1})
