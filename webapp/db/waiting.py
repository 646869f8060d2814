"""How long a statement may wait for another transaction's lock. Past that, it raises OperationalError."""

import logging
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from time import monotonic

from sqlalchemy import Connection
from sqlalchemy.exc import OperationalError

from webapp.db.base import db

log = logging.getLogger(__name__)
REQUEST_SECONDS = 24.0  # Longer than a frozen process keeps its locks, and shorter than the 30 of Heroku's router.
BRIEF_SECONDS = 1.5  # A wait as short as this is normal on a busy site.
_TOLD_AFTER_SECONDS = 5
# A web process has four threads. One of them never waits for long, so that pages which need no lock are still served.
MOST_WAITING_REQUESTS = 3
_waiting_requests: set["Wait"] = set()
_counting = threading.Lock()


@dataclass
class _Allowance:
    seconds: float  # What is left, for all of a request's waits together.


_allowance: ContextVar[_Allowance | None] = ContextVar("allowance", default=None)


def begin_request() -> None:
    _allowance.set(_Allowance(REQUEST_SECONDS))


def end_request(_error: BaseException | None = None) -> None:
    _allowance.set(None)


def must_not_wait() -> bool:
    """True in a request that would be refused any wait."""
    allowance = _allowance.get()
    return allowance is not None and (allowance.seconds <= 0 or len(_waiting_requests) >= MOST_WAITING_REQUESTS)


class Wait:
    """One wait, which began at `since` on the monotonic clock. Ask `may_go_on` now and then, and `close` it after."""

    def __init__(self, since: float) -> None:
        self._since, self._allowance, self._is_told = since, _allowance.get(), False

    def may_go_on(self, most_seconds: float = math.inf) -> bool:
        """`most_seconds` is the limit for a job or a command."""
        waited = monotonic() - self._since
        if self._allowance is None:
            if waited >= _TOLD_AFTER_SECONDS and not self._is_told:
                self._is_told = True
                log.warning("Waiting for the database, which is busy with other work.")
            return waited < most_seconds
        with _counting:
            if self not in _waiting_requests and must_not_wait():
                return False
            if waited >= BRIEF_SECONDS:
                _waiting_requests.add(self)
        return waited < self._allowance.seconds

    def close(self) -> None:
        _waiting_requests.discard(self)
        if self._allowance:
            self._allowance.seconds -= monotonic() - self._since


@contextmanager
def not_waiting(connection: Connection | None = None) -> Iterator[None]:
    """For SQLite, where any write waits for every other. PostgreSQL's wait only for the same row."""
    connection = connection or db.session.connection()
    if connection.dialect.name != "sqlite":
        yield
        return
    usual = connection.exec_driver_sql("PRAGMA busy_timeout").scalar_one()
    connection.exec_driver_sql("PRAGMA busy_timeout = 0")
    before = _allowance.set(_Allowance(0))
    try:
        yield
    finally:
        _allowance.reset(before)
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {usual}")


def limit_statements(seconds: float) -> None:
    """For PostgreSQL, until the transaction ends. It bounds a statement's work as well as its waits."""
    connection = db.session.connection()
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"SET LOCAL statement_timeout = {max(1, round(seconds * 1000))}")


def ran_out(error: OperationalError) -> bool:
    return getattr(error.orig, "sqlstate", None) == "57014"
