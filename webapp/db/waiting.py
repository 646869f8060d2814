"""Bounds on how long a write waits for another transaction. Past one, it raises OperationalError."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.exc import OperationalError

from webapp.db.base import db


@contextmanager
def not_waiting() -> Iterator[None]:
    """For SQLite, where any write waits for every other. PostgreSQL's wait only for the same row."""
    connection = db.session.connection()
    if connection.dialect.name != "sqlite":
        yield
        return
    usual = connection.exec_driver_sql("PRAGMA busy_timeout").scalar_one()
    connection.exec_driver_sql("PRAGMA busy_timeout = 0")
    try:
        yield
    finally:
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {usual}")


def limit_statements(seconds: float) -> None:
    """For PostgreSQL, until the transaction ends. Unlike SQLite, it would wait for ever."""
    connection = db.session.connection()
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"SET LOCAL statement_timeout = {max(1, round(seconds * 1000))}")


def ran_out(error: OperationalError) -> bool:
    return getattr(error.orig, "sqlstate", None) == "57014"
