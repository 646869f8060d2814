"""Connections to PostgreSQL on which every wait ends, whether they are direct or go through PgBouncer.

- Each transaction sets its limits with SET LOCAL, in the same message as its BEGIN. That costs no round trip, and
  nothing stays behind for PgBouncer's next client.
- When a statement has had no answer for a while, a second connection asks the server what it is doing. That tells
  a slow statement from a wait for a lock, and both from a connection that has gone silent.
- A connection that is lost while it holds nothing is replaced, and its caller never knows.
"""

import logging
import math
import re
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from time import monotonic
from typing import Any, Self, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.errors import ConnectionTimeout, LockNotAvailable, QueryCanceled
from psycopg.pq import TransactionStatus

from webapp.db import activity, waiting
from webapp.db.activity import State

log = logging.getLogger(__name__)
T = TypeVar("T")
IDLE_SECONDS = 20.0  # A transaction whose process says nothing for this long is ended.
LONG_SECONDS = 600.0  # The same for a migration, a restore or a backup. No wait for a lock is longer either.
QUIET_SECONDS = 2.0  # After this long without an answer, and again after each such time, the server is asked why.
CONNECT_SECONDS = 10
_ASKING_SECONDS = 3
_UNKNOWN_SECONDS = 40.0  # For an answer, while the server is there but has no connection free to be asked on.
_READ = re.compile(r"[\s(]*(SELECT|WITH)\b", re.IGNORECASE)
_MORE_THAN_READ = re.compile(r"\b(INSERT|UPDATE|DELETE|SHARE|INTO)\b|advisory|setval|set_config", re.IGNORECASE)


class Server:
    """What the connections of one process share."""

    def __init__(self) -> None:
        self.silent_at = self.swept_at = self._timed_out_at = -math.inf
        self._asking = threading.Lock()

    def connect(self, _dialect: object, _record: object, arguments: Any, options: Any) -> "Connection":
        """For SQLAlchemy's event `do_connect`."""
        self._open = partial(Connection.connect, *arguments, **options, autocommit=True, cursor_factory=_Cursor)
        return self.open()

    def open(self, seconds: int | None = None) -> "Connection":
        # A request that has just waited in vain must not wait again as it cleans up.
        if monotonic() - self._timed_out_at < QUIET_SECONDS / 2:
            raise ConnectionTimeout("connection timeout expired")
        name = activity.NAME + secrets.token_hex(6)
        try:
            connection = self._open(application_name=name, connect_timeout=seconds or CONNECT_SECONDS)
        except ConnectionTimeout:
            self._timed_out_at = monotonic()
            raise
        connection.server, connection.opened_at = self, monotonic()
        connection.session = activity.Session(name, connection.info.backend_pid)
        connection.used_at = connection.opened_at
        return connection

    def state_of(self, session: activity.Session) -> State:
        try:
            with self._second_connection() as second:
                activity.end_stalled(second, IDLE_SECONDS)
                return activity.state_of(second, session, IDLE_SECONDS)
        except ConnectionTimeout:
            return State.UNREACHABLE
        except psycopg.Error:
            return State.UNKNOWN

    def end(self, session: activity.Session) -> None:
        with suppress(psycopg.Error), self._second_connection() as second:
            activity.end(second, session)

    @contextmanager
    def _second_connection(self) -> Iterator["psycopg.Cursor[Any]"]:
        """One at a time, and only for a moment, since a small plan has few connections to spare."""
        if not self._asking.acquire(timeout=_ASKING_SECONDS + 1):
            raise psycopg.OperationalError("another thread is still asking")
        try:
            with self.open(_ASKING_SECONDS) as connection:
                connection.is_second = True
                yield psycopg.Cursor(connection)
        finally:
            self._asking.release()


class Connection(psycopg.Connection[Any]):
    # This hides psycopg's property. psycopg itself stays in autocommit mode, and so leaves BEGIN to `prepare`.
    autocommit = False
    holds = False  # The open transaction has written, locked or set something.
    is_long = is_second = False
    server: Server
    session: activity.Session
    opened_at: float
    used_at: float

    def cursor(self, name: str = "", **options: Any) -> Any:
        if name:  # A cursor on the server lasts only as long as its transaction.
            self.execute("SELECT 1")
            self.holds = True
        return super().cursor(name, **options) if name else super().cursor(**options)

    def commit(self) -> None:
        self._end(super().commit, may_be_lost=not self.holds)

    def rollback(self) -> None:
        self._end(super().rollback, may_be_lost=True)

    def long_limits(self) -> str:
        return self._idle_limit(LONG_SECONDS, activity.LONG)

    def prepare(self, *, repeatable: bool) -> None:
        """Before each statement. It finds a connection that was lost while idle, since that can still be replaced."""
        unused, self.used_at = monotonic() - self.used_at, monotonic()
        if self.holds:
            return
        # Where one connection has gone silent, the others of its age have too, and each would take seconds to find.
        if self.closed or self.opened_at < self.server.silent_at:
            self._replace()
        if self.pgconn.transaction_status != TransactionStatus.IDLE:
            return
        if self.used_at - self.server.swept_at >= 2 * QUIET_SECONDS:
            self.server.swept_at = self.used_at
            activity.end_stalled(psycopg.Cursor(self), IDLE_SECONDS)
        elif not repeatable and unused >= QUIET_SECONDS:
            psycopg.Cursor(self).execute("SELECT 1")
        if not self.autocommit:
            level = f" ISOLATION LEVEL {self.isolation_level.name.replace('_', ' ')}" if self.isolation_level else ""
            # A verdict's subqueries seldom run, but they make a plan look so dear that it would be compiled, which
            # takes ten times as long as the query.
            begin = f"BEGIN{level}; SET LOCAL jit = off; SET LOCAL lock_timeout = {LONG_SECONDS * 1000:.0f}"
            psycopg.Cursor(self).execute(f"{begin}; {self._idle_limit(IDLE_SECONDS, activity.ORDINARY)}".encode())

    def wait(self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        """psycopg passes every exchange with the server through here."""
        return super().wait(self._watched(gen), *arguments, **options)

    def _watched(self, exchange: PQGen[T]) -> PQGen[T]:
        """psycopg resumes this when the socket is ready, and with nothing ten times a second while it is not."""
        watch = None
        try:
            wanted, heard_at = next(exchange), monotonic()
            while True:
                if ready := (yield wanted):
                    heard_at = monotonic()
                else:
                    watch = watch or _Watch(self, heard_at)
                    watch.check(heard_at)
                wanted = exchange.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result
        except QueryCanceled:
            if watch and watch.has_cancelled:
                raise LockNotAvailable("the wait for a lock was given up") from None
            raise
        finally:
            if watch and watch.wait:
                watch.wait.close()

    def _idle_limit(self, seconds: float, ending: str) -> str:
        limit = f"SET LOCAL idle_in_transaction_session_timeout = {seconds * 1000:.0f}"
        return f"{limit}; SET LOCAL application_name = '{self.session.name}{ending}'"

    def _end(self, how: Callable[[], None], *, may_be_lost: bool) -> None:
        try:
            how()
        except psycopg.Error:
            if not (self.closed and may_be_lost):
                raise
        finally:
            self.holds = self.is_long = False

    def _replace(self) -> None:
        self.pgconn.finish()
        old, new = self.session, self.server.open()
        self.pgconn, new.pgconn = new.pgconn, self.pgconn
        self.session, self.opened_at = new.session, new.opened_at
        activity.end(psycopg.Cursor(self), old)


class _Cursor(psycopg.Cursor[Any]):
    connection: Connection

    def execute(self, query: Any, *arguments: Any, **options: Any) -> Self:
        reads = isinstance(query, str) and bool(_READ.match(query)) and _only_reads(query)
        return self._run(partial(super().execute, query, *arguments, **options), reads=reads)

    def executemany(self, *arguments: Any, **options: Any) -> None:
        self._run(partial(super().executemany, *arguments, **options), reads=False)

    def _run(self, statement: Callable[[], object], *, reads: bool) -> Self:
        connection, held = self.connection, self.connection.holds
        # Outside a transaction, a write whose answer is lost may have been committed.
        repeatable = reads or not connection.autocommit
        for is_last_try in (held, True):
            pgconn, is_sent, was_open = connection.pgconn, False, not connection.closed
            try:
                connection.prepare(repeatable=repeatable)
                if connection.pgconn is not pgconn:
                    psycopg.Cursor.__init__(self, connection)  # A cursor remembers the socket that it was made on.
                is_sent = True
                statement()
                break
            except psycopg.Error as error:
                is_lost = connection.closed and was_open and not isinstance(error, ConnectionTimeout)
                if is_last_try or not is_lost or (is_sent and not repeatable):
                    raise
        connection.holds = held or not (reads or connection.autocommit)
        if connection.holds and monotonic() - connection.used_at >= QUIET_SECONDS:
            psycopg.Cursor(connection).execute("SELECT 1")  # Shows `activity.end_stalled` that this process is awake.
        return self


class _Watch:
    """Looks after one statement whose answer is late."""

    def __init__(self, connection: Connection, since: float) -> None:
        self._connection, self._since = connection, since
        self._asked_at = self._working_at = since
        self._was_absent = self.has_cancelled = False
        self.wait: waiting.Wait | None = None

    def check(self, heard_at: float) -> None:
        connection, quiet = self._connection, monotonic() - max(heard_at, self._asked_at)
        if connection.is_second:
            if quiet >= _ASKING_SECONDS:
                connection.pgconn.finish()
                raise psycopg.OperationalError("the second connection has no answer either")
            return
        is_hurried = self._asked_at == self._since and waiting.must_not_wait()
        if quiet < (QUIET_SECONDS / 5 if is_hurried else QUIET_SECONDS):
            return
        state = connection.server.state_of(connection.session)
        if state is State.UNREACHABLE:  # A migration or a restore may itself be what keeps the server from answering.
            state = State.UNKNOWN if connection.is_long else State.ABSENT
        was_absent, self._was_absent = self._was_absent and heard_at <= self._asked_at, state is State.ABSENT
        self._asked_at = monotonic()
        if state is State.ABSENT:
            if was_absent:  # The first time, the answer may have been on its way.
                self._give_up()
        elif state is State.UNKNOWN:
            limit = LONG_SECONDS if connection.is_long else _UNKNOWN_SECONDS
            if not self._may_wait() or monotonic() - max(heard_at, self._working_at) >= limit:
                self._give_up()
        else:
            self._working_at = monotonic()
            if state is State.BLOCKED_BY_IDLE or (state is State.BLOCKED and not self._may_wait()):
                self.has_cancelled = True
                with suppress(psycopg.Error):
                    connection.cancel_safe(timeout=_ASKING_SECONDS)

    def _may_wait(self) -> bool:
        self.wait = self.wait or waiting.Wait(self._since)
        return self.wait.may_go_on(LONG_SECONDS)

    def _give_up(self) -> None:
        connection = self._connection
        log.warning("A connection to the database has gone silent. It is given up, and a new one takes its place.")
        connection.server.silent_at = monotonic()
        connection.pgconn.finish()
        connection.server.end(connection.session)  # It may hold locks.
        raise psycopg.errors.ConnectionFailure("the connection went silent")


@lru_cache(maxsize=256)
def _only_reads(query: str) -> bool:
    return not _MORE_THAN_READ.search(query)
