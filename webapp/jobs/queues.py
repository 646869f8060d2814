"""The RQ queues, and putting jobs on them. A job holds ids as JSON, never content."""

import logging
import math
import time
from collections.abc import Sequence
from typing import Any

from flask import Flask, current_app
from redis import ConnectionError as RedisConnectionError
from redis import ConnectionPool, Redis, RedisError
from redis import TimeoutError as RedisTimeoutError
from redis.backoff import NoBackoff
from redis.retry import Retry
from rq import Queue
from rq.job import Job
from rq.serializers import JSONSerializer
from sqlalchemy.exc import SQLAlchemyError

from webapp import config
from webapp.db import faults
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
ANSWER_SECONDS = 2.0
REST_SECONDS = 15.0  # For so long after Redis gave no answer, calls fail at once, so that pages and mail do not wait.
_silent_at: dict[str, float] = {}  # By URL, for all of this process's clients.
_EMBEDDED, _QUEUES, _OUTAGES = "postbook.embedded", "postbook.queues", "postbook.outages"


class JsonJob(Job):
    """rq-scheduler has no serializer option, so the job class brings its own."""

    def __init__(self, id: str | None = None, connection: Redis | None = None, serializer: Any = None) -> None:
        super().__init__(id, connection, JSONSerializer)


class _Pool(ConnectionPool):
    def make_connection(self) -> Any:
        """RQ lengthens the timeout of a worker's connections, but no call here blocks for more than a second."""
        self.connection_kwargs["socket_timeout"] = ANSWER_SECONDS
        return super().make_connection()


class _FailingFast(Retry):
    """One retry replaces a connection that went stale. If that has no answer either, no call is made for a while."""

    def __init__(self, url: str) -> None:
        super().__init__(NoBackoff(), 1)
        self._url = url

    def call_with_retry(self, *arguments: Any, **options: Any) -> Any:
        if time.monotonic() - _silent_at.get(self._url, -math.inf) < REST_SECONDS:
            raise RedisConnectionError("it has stopped answering")
        try:
            return super().call_with_retry(*arguments, **options)
        except RedisTimeoutError:
            _silent_at[self._url] = time.monotonic()
            raise


def embed(app: Flask) -> None:
    """Give this process a Redis of its own, in memory."""
    from fakeredis import FakeServer

    app.extensions[_EMBEDDED] = FakeServer()


def is_available() -> bool:
    """False in a command that runs beside `serve` with the embedded queue. Its worker finds the rows in SQL."""
    return bool(config.current().redis_url) or _EMBEDDED in current_app.extensions


def connect() -> Redis:
    if url := config.current().redis_url:
        return Redis.from_pool(_Pool.from_url(url, socket_connect_timeout=1, retry=_FailingFast(url)))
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
        log.warning("%s cannot be used. No mail is lost meanwhile. %s", what, faults.for_operator(error))
