"""How each database is connected to."""

import os
import shutil
import sqlite3
from functools import partial
from pathlib import Path
from typing import Any

from flask import Flask, current_app
from pydantic_core import from_json, to_json
from sqlalchemy import Connection, Engine, create_engine, event
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import OperationalError

from webapp.config import Config
from webapp.db import faults, sqlite
from webapp.db.base import db

_RESERVED = "postbook.reserved"
_NEARLY_FULL_BYTES = 2**20


def connect(app: Flask, config: Config, *, serves_pages: bool = False) -> None:
    options: dict[str, Any] = {
        "json_serializer": lambda value: to_json(value).decode(),
        "json_deserializer": partial(from_json, cache_strings="keys"),
        "hide_parameters": True,
        "pool_timeout": 20,
    }
    if config.uses_sqlite:
        sqlite.require_usable()
        options |= sqlite.OPTIONS
    else:
        # Connections are opened only when needed, so gunicorn's four threads use four. `serve` has a worker's too.
        # Nothing is prepared: a plan made while a table was small would scan it once a large event has filled it.
        arguments = {"prepare_threshold": None, "keepalives_idle": 30, "tcp_user_timeout": 60_000}
        options |= {"pool_size": 10 if serves_pages else 6, "max_overflow": 0, "connect_args": arguments}
    app.config.update(SQLALCHEMY_DATABASE_URI=config.database_url, SQLALCHEMY_ENGINE_OPTIONS=options)
    db.init_app(app)
    with app.app_context():
        app.extensions[_RESERVED] = _set_up_sqlite() if config.uses_sqlite else _set_up_postgresql(options)


def reserved_connection() -> Connection:
    """One of two connections that are kept for marks and heartbeats, which must not queue behind waits for locks.

    Each statement commits by itself.
    """
    engine: Engine = current_app.extensions[_RESERVED]
    return engine.connect().execution_options(isolation_level="AUTOCOMMIT")


def allow_long_pauses(connection: Connection) -> None:
    """For a transaction that may be busy with a file or a large table between two statements."""
    if connection.dialect.name == "postgresql":
        driver: Any = connection.connection.driver_connection
        connection.exec_driver_sql("SHOW jit")  # From here on the connection is not replaced, so its name is final.
        connection.exec_driver_sql(driver.long_limits())
        driver.is_long = True


def _set_up_sqlite() -> Engine:
    event.listen(db.engine, "connect", sqlite.prepare)
    event.listen(db.engine, "handle_error", partial(_notice_full_disk, Path(db.engine.url.database or "").parent))
    event.listen(db.engine, "handle_error", _as_operational)
    return db.engine


def _set_up_postgresql(options: dict[str, Any]) -> Engine:
    from webapp.db.postgresql import Server  # psycopg is slow to import.

    # Run now may start further dispatchers in the same process, and each needs two.
    server, reserved = Server(), create_engine(db.engine.url, **options | {"pool_size": 2, "max_overflow": 8})
    for engine in (db.engine, reserved):
        event.listen(engine, "do_connect", server.connect)
        event.listen(engine, "handle_error", _as_operational)
    return reserved


def _notice_full_disk(folder: Path, context: ExceptionContext) -> None:
    """SQLite says only "disk I/O error" or "unable to open" when it has no room for the files beside the database."""
    error: Any = context.original_exception
    is_vague = getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
    if is_vague and os.access(folder, os.R_OK) and shutil.disk_usage(folder).free < _NEARLY_FULL_BYTES:
        error.sqlite_errorcode = sqlite3.SQLITE_FULL


def _as_operational(context: ExceptionContext) -> OperationalError | None:
    """Callers wait out an OperationalError, but the drivers give some of the database's faults other classes."""
    context.invalidate_pool_on_disconnect = False  # Each connection replaces itself, and ends its old session.
    error: Any = context.sqlalchemy_exception
    if error is None or isinstance(error, OperationalError) or not (context.is_disconnect or faults.explain(error)):
        return None
    lost = context.is_disconnect
    return OperationalError(error.statement, None, error.orig, hide_parameters=True, connection_invalidated=lost)
