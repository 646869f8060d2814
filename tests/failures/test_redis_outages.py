import logging
import threading

import pytest
from redis import RedisError
from sqlalchemy import func, select

from tests.support.link import Link
from tests.support.outbox import SEVEN_DAYS_BEFORE, copies, statuses
from tests.support.processes import on_postgresql
from tests.support.records import booking, crowd, notices_to
from tests.support.services import wait_until
from webapp.db import db
from webapp.jobs import queues, run_log, runs, schedule
from webapp.jobs.models import Run
from webapp.jobs.runs import Part

pytestmark = on_postgresql


@pytest.fixture(autouse=True)
def real_redis(office, redis_server):
    office.set_env(REDIS_URL=redis_server.url)


def test_mail_whose_jobs_were_lost_still_goes_once(office, redis_server):
    office.settings(profile="manual")
    office.apply(*notices_to(*crowd(30)))
    redis_server.client.flushall()
    with office.worker():
        wait_until(lambda: statuses(office) == {"sent": 30})
    assert copies(office.smtp) == dict.fromkeys(crowd(30), 1)


@pytest.mark.parametrize("fault", ["emptied", "restarted"])
def test_the_periodic_jobs_come_back_once_and_fire(office, redis_server, fault):
    with office.worker():
        first = wait_until(lambda: run_log.latest(runs.SCHEDULE)).id
        if fault == "emptied":
            redis_server.client.flushall()
        else:
            redis_server.stop()
            redis_server.start()
        wait_until(lambda: set(schedule.next_firings()) == set(Part))
        office.wait(minutes=10, seconds=5)
        wait_until(lambda: run_log.latest(runs.SCHEDULE).id > first)
    assert sum("interval" in job.meta for job in schedule.scheduler().get_jobs()) == 3


def test_with_redis_away_mail_leaves_the_log_says_so_once_and_the_worker_can_stop(office, redis_server, caplog, told):
    with office.worker():
        wait_until(lambda: redis_server.client.scard("rq:workers") == 4 and run_log.latest())
        redis_server.stop()
        office.apply(*booking(reminders=["7d"]))
        office.move_to(SEVEN_DAYS_BEFORE)
        wait_until(lambda: statuses(office) == {"sent": 2} and len(told) > 8)
    said = [record for record in caplog.records if record.name.endswith("queues")]
    assert [record.levelno for record in said] == [logging.WARNING]
    assert len(caplog.records) < 6
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("rq-")]


def test_with_redis_away_the_task_still_runs_once_in_each_interval(office, redis_server, told):
    redis_server.stop()
    with office.worker():
        wait_until(lambda: run_log.latest(runs.SCHEDULE) and len(told) > 8)
        office.wait(minutes=10)
        wait_until(lambda: db.session.scalar(select(func.count(Run.id))) > 1)
    assert db.session.scalars(select(Run.trigger)).all() == [runs.SCHEDULE] * 2


def test_once_redis_gives_no_answer_calls_fail_at_once_until_it_has_had_a_rest(office, redis_server, monkeypatch):
    monkeypatch.setattr(queues, "ANSWER_SECONDS", 0.3)
    with Link.to(redis_server.url) as link:
        office.set_env(REDIS_URL=link.url)
        link.silence(new_too=True)
        assert not queues.dispatch([1])
        link.mend()
        assert not queues.dispatch([1])
        with pytest.raises(RedisError, match="stopped answering"):
            queues.connect().ping()
        monkeypatch.setattr(queues, "REST_SECONDS", 0)
        assert queues.dispatch([1])


@pytest.mark.parametrize("new_too", [False, True])
def test_a_worker_that_waits_for_a_job_notices_a_silent_redis(office, redis_server, new_too):
    with Link.to(redis_server.url) as link:
        office.set_env(REDIS_URL=link.url)
        with office.worker():
            wait_until(lambda: redis_server.client.info()["blocked_clients"] >= 4)
            link.silence(new_too)
            office.apply(*notices_to("ann"))
            wait_until(lambda: statuses(office) == {"sent": 1})
