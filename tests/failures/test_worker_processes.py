from sqlalchemy import func, select

from tests.support.outbox import copies, outcomes, statuses
from tests.support.processes import database_away, on_postgresql
from tests.support.records import crowd, notices_to
from tests.support.services import wait_until
from webapp.db import db
from webapp.delivery import heartbeats
from webapp.jobs import schedule
from webapp.jobs.models import Run
from webapp.jobs.runs import Part
from webapp.outbox.models import Notification

pytestmark = on_postgresql


def held_mid_batch(deployment):
    """One worker with one connection, whose first mail of twenty waits for its reply."""
    office = deployment.office
    office.set_env(SMTP_CONNECTIONS=1)
    office.smtp.hold()
    office.apply(*notices_to(*crowd(20)))
    worker = deployment.start()
    office.smtp.wait_for(1, 60)
    wait_until(lambda: statuses(office)["processing"] > 2)
    return worker


def test_after_sigkill_only_mail_on_the_wire_is_unconfirmed_and_the_rest_goes_once(deployment):
    office = deployment.office
    held_mid_batch(deployment).kill()
    office.smtp.release()
    left = statuses(office)["processing"]
    assert heartbeats.live_workers() == 0  # On its own machine, its end is known at once.
    assert office.tick().recovered == left
    office.wait(minutes=10)
    office.tick()
    assert statuses(office) == {"sent": 20}
    assert copies(office.smtp) == dict.fromkeys(crowd(20), 1) | {"guest0": 2}
    doubted = [entry["to"] for entry in office.history() if outcomes(entry) != ["sent"]]
    assert doubted in (["guest0@example.org"], ["guest0@example.org", "guest1@example.org"])
    interrupted = [entry for entry in office.history() if "no attempt used" in str(entry["notes"])]
    assert len(interrupted) == left - len(doubted) > 0


def test_sigterm_finishes_what_is_on_the_wire_releases_the_rest_and_exits(deployment):
    office = deployment.office
    worker = held_mid_batch(deployment)
    worker.terminate()
    wait_until(lambda: statuses(office)["processing"] <= 2)
    office.smtp.release()
    assert worker.exit_code() == 0
    assert statuses(office) == {"sent": 2, "queued": 18}
    assert heartbeats.live_workers() == 0
    office.tick()
    assert copies(office.smtp) == dict.fromkeys(crowd(20), 1)
    assert all(outcomes(entry) == ["sent"] for entry in office.history())


def test_two_workers_share_the_mail_the_limit_and_the_connections(deployment):
    office = deployment.office
    office.settings(limit_per_minute=30)
    office.smtp.rtt = 0.005
    deployment.start_ready(2)
    office.apply(*notices_to(*crowd(200)))
    wait_until(lambda: statuses(office)["sent"] >= 30)
    office.apply(*notices_to("zoe"))
    assert statuses(office) == {"sent": 30, "queued": 171}
    office.settings(limit_per_minute=31)
    assert office.smtp.wait_for(31)[30].recipients == ["zoe@example.org"]
    office.settings(limit_per_minute=0)
    wait_until(lambda: statuses(office) == {"sent": 201})
    assert db.session.scalar(select(func.max(Notification.attempts_used))) == 1
    assert copies(office.smtp) == dict.fromkeys(["zoe", *crowd(200)], 1)
    assert office.smtp.peak_open <= 3


def test_after_three_deploys_each_periodic_job_exists_once_and_has_fired_once(deployment):
    for _ in range(3):
        worker = deployment.start().ready()
        wait_until(lambda: db.session.scalar(select(Run.id)) and set(schedule.next_firings()) == set(Part))
        worker.terminate()
        assert worker.exit_code() == 0
    assert deployment.redis.client.zcard("rq:scheduler:scheduled_jobs") == 3
    assert sum(worker.log.count("Run (schedule)") for worker in deployment.workers) == 3


def test_a_worker_waits_for_a_database_and_a_redis_that_are_away_at_its_start(deployment):
    office = deployment.office
    office.apply(*notices_to("zoe"))
    deployment.redis.stop()
    with database_away(office):
        worker = deployment.start().says("The database cannot be used")
    wait_until(lambda: office.history(status="sent"))
    deployment.redis.start()
    wait_until(lambda: deployment.redis.client.scard("rq:workers") == 2)
    assert "Traceback" not in worker.log


def test_sigterm_ends_a_worker_that_is_waiting_for_its_database(deployment):
    with database_away(deployment.office):
        worker = deployment.start().says("The database cannot be used")
        worker.terminate()
        assert worker.exit_code() == 0
