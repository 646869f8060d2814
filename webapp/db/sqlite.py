"""Connections to SQLite. It has one writer at a time, and cannot end one that is frozen, so the others give up."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any, Self

from webapp.db.waiting import Wait
from webapp.errors import UserError
from webapp.words import fold

LOCK_SECONDS = 120.0  # For a job or a command, which should outwait the write of a large import.
_OLDEST = (3, 35, 0)  # It brought RETURNING. FTS5's trigram tokenizer is older, and search can do without it.
_TRY_SECONDS = 0.25  # SQLite itself waits this long. Then `Wait` decides whether to try again.


class _Cursor(sqlite3.Cursor):
    def execute(self, *arguments: Any) -> Self:
        return self._in_turn(super().execute, arguments)

    def executemany(self, *arguments: Any) -> Self:
        return self._in_turn(super().executemany, arguments)

    def _in_turn(self, run: Callable[..., Any], arguments: tuple[Any, ...]) -> Self:
        """Only a transaction's first write can find the database busy, so a statement that does has done nothing."""
        began, wait = time.monotonic(), None
        try:
            while True:
                try:
                    run(*arguments)
                    return self
                except sqlite3.OperationalError as error:
                    if getattr(error, "sqlite_errorcode", 0) not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_BUSY_RECOVERY):
                        raise
                    wait = wait or Wait(began)
                    if not wait.may_go_on(LOCK_SECONDS):
                        raise
                    time.sleep(0.005)  # Some refusals come at once, as when two processes switch a new file to WAL.
        finally:
            if wait:
                wait.close()


class _Connection(sqlite3.Connection):
    def cursor(self, factory: Any = _Cursor) -> Any:
        return super().cursor(factory)


OPTIONS = {"connect_args": {"timeout": _TRY_SECONDS, "factory": _Connection}, "pool_size": 10, "max_overflow": 20}


def require_usable() -> None:
    remedy = "Use a Python with a newer SQLite, or set DATABASE_URL to use PostgreSQL."
    needs = f"Postbook needs SQLite {_OLDEST[0]}.{_OLDEST[1]} or later"
    if sqlite3.sqlite_version_info < _OLDEST:
        raise UserError(f"this Python has SQLite {sqlite3.sqlite_version}, and {needs}. {remedy}")
    with closing(sqlite3.connect(":memory:")) as trial:
        try:
            trial.execute("SELECT value FROM json_each('[]')")  # Before 3.38, a build could leave these out.
        except sqlite3.OperationalError:
            found = f"this Python has SQLite {sqlite3.sqlite_version} without its JSON functions"
            raise UserError(f"{found}, and {needs} with them. {remedy}") from None


def prepare(connection: sqlite3.Connection, _record: object) -> None:
    connection.create_function("fold", 1, fold, deterministic=True)
    # FULL: a mail's mark must outlast a power cut, or the mail could be repeated with no trace.
    # secure_delete: what is erased must not linger in the free parts of the file.
    with closing(connection.cursor()) as cursor:
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
            cursor.execute(f"PRAGMA {pragma}")
