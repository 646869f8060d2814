"""The RQ queues, and putting jobs on them. A job holds ids as JSON, never content."""

import logging
import math
import time
from collections.abc import Sequence
from typing import Any

from flask import Flask, current_app
from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry
from rq import Queue
from rq.job import Job
from rq.serializers import JSONSerializer
from sqlalchemy.exc import SQLAlchemyError

from webapp import config
from webapp.db.bulk import chunks

log = logging.getLogger(__name__)
NAMES = WAKE, IMMEDIATE, RUNS, BULK, BACKGROUND, LONG, RETENTION = [
    "wake",
    "immediate",
    "runs",
    "bulk",
    "background",
    "long",
    "retention",
]
NO_TIMEOUT = -1  # Jobs bound their own time. Being cut off in the middle of a send would leave mail in doubt.
IDS_IN_A_JOB = 500
SEND, RUN, PERIODIC, START_DUE, DO_BACKGROUND, SHOW_QUEUED = (
    f"webapp.jobs.work.{name}" for name in ("send", "run", "periodic", "start_due", "do_background", "show_queued")
)
_EMBEDDED, _QUEUES, _OUTAGES = "postbook.embedded", "postbook.queues", "postbook.outages"


class JsonJob(Job):
    """rq-scheduler has no serializer option, so the job class brings its own."""

    def __init__(self, id: str | None = None, connection: Redis | None = None, serializer: Any = None) -> None:
        super().__init__(id, connection, JSONSerializer)


def embed(app: Flask) -> None:
    """Give this process a Redis of its own, in memory."""
    from fakeredis import FakeServer

    app.extensions[_EMBEDDED] = FakeServer()


def is_available() -> bool:
    """False in a command that runs beside `serve` with the embedded queue. Its worker finds the rows in SQL."""
    return bool(config.current().redis_url) or _EMBEDDED in current_app.extensions


def connect() -> Redis:
    if url := config.current().redis_url:
        # A page must not wait long for a Redis that is away. One retry replaces a connection that went stale.
        return Redis.from_url(url, socket_connect_timeout=1, socket_timeout=2, retry=Retry(NoBackoff(), 1))
    from fakeredis import FakeRedis

    return FakeRedis(server=current_app.extensions[_EMBEDDED])


def make_queue(name: str, connection: Redis) -> Queue:
    return Queue(name, connection=connection, job_class=JsonJob, serializer=JSONSerializer)


def queue(name: str) -> Queue:
    if _QUEUES not in current_app.extensions:
        connection = connect()
        # Threads that get here together must share one client. One that was replaced would close its connections.
        current_app.extensions.setdefault(_QUEUES, {each: make_queue(each, connection) for each in NAMES})
    found: Queue = current_app.extensions[_QUEUES][name]
    return found


def redis() -> Redis:
    return queue(IMMEDIATE).connection


def enqueue(name: str, function: str, *calls: Sequence[Any]) -> bool:
    """One job for each list of arguments. Failing is harmless: the rows are in SQL, and workers look there too."""
    if not is_available():
        return False
    options: dict[str, Any] = {"timeout": NO_TIMEOUT, "result_ttl": 0, "failure_ttl": 86_400, "description": function}
    try:
        queue(name).enqueue_many([Queue.prepare_data(function, list(call), **options) for call in calls])
    except RedisError as error:
        log_outage(error)
        return False
    return True


def dispatch(ids: Sequence[int], name: str = IMMEDIATE) -> bool:
    """Have these notifications attempted at once. Call it after their commit."""
    return not ids or enqueue(name, SEND, *([chunk] for chunk in chunks(ids, IDS_IN_A_JOB)))


def log_outage(error: RedisError | SQLAlchemyError) -> None:
    """Once a minute, however many threads meet it how often."""
    what = "Redis" if isinstance(error, RedisError) else "The database"
    logged_at = current_app.extensions.setdefault(_OUTAGES, {})
    if time.monotonic() - logged_at.get(what, -math.inf) >= 60:
        logged_at[what] = time.monotonic()
        log.warning("%s cannot be used. No mail is lost meanwhile. %s", what, str(error).partition("\n")[0])
