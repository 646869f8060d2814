"""The jobs in rq-scheduler: the task's three periodic ones, and a wake-up for each time at which work falls due.

Their ids are fixed, so they can be rebuilt from SQL but never doubled.
"""

import math
from datetime import UTC, datetime

from redis import RedisError
from rq_scheduler.scheduler import Scheduler
from sqlalchemy import event
from sqlalchemy.orm import Session

from webapp import audit, clock, settings
from webapp.db import db
from webapp.errors import UserError
from webapp.jobs import queues, run_log, runs
from webapp.jobs.models import the_task
from webapp.jobs.runs import Part
from webapp.outbox import due
from webapp.words import plural

JOB_IDS = {part: f"postbook-{part}" for part in Part}
LONGEST_INTERVAL = 1440


def scheduler() -> Scheduler:
    return Scheduler(queues.RUNS, connection=queues.redis(), job_class=queues.JsonJob, interval=1)


def sync() -> None:
    """Make Redis agree with the profile and the interval. Raises RedisError."""
    task = the_task()
    if not queues.is_available():
        return
    if settings.current().profile == "manual":
        queues.redis().zrem(Scheduler.scheduled_jobs_key, *JOB_IDS.values())
        return
    seconds = task.interval_minutes * 60
    jobs = queues.JsonJob.fetch_many(JOB_IDS.values(), queues.redis())
    for part, job, fires_at in zip(Part, jobs, _firing_times(), strict=True):
        if not (job and fires_at and job.meta.get("interval") == seconds):
            last, now = run_log.latest(runs.SCHEDULE), clock.now()
            _schedule(part, max(now, min(now, last.started_at) + task.interval) if last else now, seconds)


def sync_or_warn() -> str | None:
    try:
        sync()
        wake_at(clock.now())  # New settings may let waiting mail go.
    except RedisError as error:
        return f"The task's schedule could not be updated, as Redis is unreachable ({error}). A worker will rebuild it."
    return None


def set_interval(minutes: int, by: str) -> str | None:
    """Gives a warning if the schedule could not follow."""
    if not 1 <= minutes <= LONGEST_INTERVAL:
        raise UserError(f"must be from 1 to {LONGEST_INTERVAL} minutes", field="interval")
    the_task().interval_minutes = minutes
    audit.record(by, "task interval changed", plural(minutes, "minute"))
    db.session.commit()
    return sync_or_warn()


def next_firings() -> dict[Part, datetime]:
    """The periodic jobs that are scheduled, with their next times. Raises RedisError."""
    times = zip(Part, _firing_times(), strict=True)
    return {part: datetime.fromtimestamp(at, UTC) for part, at in times if at}


def wake_at(moment: datetime) -> None:
    """Have a worker start what is due then. Failing is harmless, since workers also compare Redis with SQL."""
    if moment <= clock.now():
        queues.enqueue(queues.WAKE, queues.START_DUE, ())
    elif queues.is_available():
        second = math.ceil(moment.timestamp())  # rq-scheduler drops any fraction, and so would fire too early.
        job = {"job_id": f"postbook-wake-{second}", "job_result_ttl": 0, "timeout": queues.NO_TIMEOUT}
        try:
            scheduler().enqueue_at(datetime.fromtimestamp(second, UTC), queues.START_DUE, queue_name=queues.WAKE, **job)
        except RedisError as error:
            queues.log_outage(error)


@event.listens_for(db.session, "after_commit")
def _wake_for_what_was_written(session: Session) -> None:
    if moment := due.take_noted(session):
        wake_at(moment)


def fire_due() -> None:
    """One turn of rq-scheduler's loop. Its own loop installs signal handlers, which a thread cannot."""
    turn = scheduler()
    if turn.count(until=clock.now()) and turn.acquire_lock():
        try:
            turn.enqueue_jobs()
        finally:
            turn.remove_lock()


def _firing_times() -> list[float | None]:
    with queues.redis().pipeline(transaction=False) as pipeline:
        for job_id in JOB_IDS.values():
            pipeline.zscore(Scheduler.scheduled_jobs_key, job_id)
        return pipeline.execute()


def _schedule(part: Part, first: datetime, seconds: int) -> None:
    queue = queues.RETENTION if part == Part.RETENTION else queues.RUNS
    scheduler().schedule(
        first,
        queues.PERIODIC,
        [str(part)],
        interval=seconds,
        id=JOB_IDS[part],
        queue_name=queue,
        timeout=queues.NO_TIMEOUT,
    )
