"""How each database is connected to."""

import sqlite3
import time
from functools import partial
from typing import Any

from flask import Flask
from pydantic_core import from_json, to_json
from sqlalchemy import event

from webapp.config import Config
from webapp.db.base import db
from webapp.words import fold

# SQLite has one writer. A large import may hold it for a while, and the others should wait, not fail.
_SQLITE_WAIT_SECONDS = 120


def connect(app: Flask, config: Config) -> None:
    app.config["SQLALCHEMY_DATABASE_URI"] = config.database_url
    app.config["SQLALCHEMY_ENGINE_OPTIONS"] = {
        "json_serializer": lambda value: to_json(value).decode(),
        "json_deserializer": partial(from_json, cache_strings="keys"),
        "hide_parameters": True,
        **(_sqlite_options() if config.uses_sqlite else _postgresql_options()),
    }
    db.init_app(app)
    with app.app_context():
        event.listen(db.engine, "connect", _prepare_sqlite if config.uses_sqlite else _prepare_postgresql)


def _sqlite_options() -> dict[str, Any]:
    return {"connect_args": {"timeout": _SQLITE_WAIT_SECONDS}, "pool_size": 10, "max_overflow": 20}


def _postgresql_options() -> dict[str, Any]:
    # Two web processes and a worker stay within the 20 connections of an entry-level plan.
    return {
        "pool_size": 5,
        "max_overflow": 1,
        "pool_pre_ping": True,
        # Nothing is prepared: a plan made while a table was small would scan it once a large event has filled it.
        "connect_args": {
            "prepare_threshold": None,
            "connect_timeout": 10,
            "keepalives_idle": 30,
            "tcp_user_timeout": 60_000,
        },
    }


def _prepare_postgresql(connection: Any, _record: object) -> None:
    # A verdict's subqueries seldom run, but they make a plan look so dear that it would be compiled, which takes ten
    # times as long as the query. This is a statement because PgBouncer refuses unknown options in a connection.
    connection.execute("SET jit = off")
    connection.commit()


def _prepare_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    _use_write_ahead_log(connection)
    connection.create_function("fold", 1, fold, deterministic=True)
    # FULL: a mail's mark must outlast a power cut, or the mail could be repeated with no trace.
    # secure_delete: what is erased must not linger in the free parts of the file.
    for pragma in ("synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
        connection.execute(f"PRAGMA {pragma}")


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """When two processes switch a new file at once, SQLite refuses one of them without its usual wait."""
    for tries_left in reversed(range(100)):
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not tries_left:
                raise
            time.sleep(0.05)
