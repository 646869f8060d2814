"""Whether the database could be written to now, and how large it is. Nothing here changes data or waits for a lock."""

import shutil
from pathlib import Path

from sqlalchemy import text
from sqlalchemy.exc import OperationalError

from webapp.db import faults, waiting
from webapp.db.base import db
from webapp.db.faults import Fault

_LEAST_FREE_BYTES = 5 * 10**6  # SQLite's log alone grows to 4 MB.
_WRITES_NOTHING = "UPDATE settings SET id = id WHERE 0"  # It needs the right to write and the lock all the same.
_MAY_WRITE = text("SELECT current_setting('transaction_read_only') = 'off' AND has_table_privilege('attempts', :right)")
_NEEDS_A_FILE = "SELECT count(*) FROM unnest(array_fill(repeat('x', 4000), ARRAY[32]))"


def write_fault() -> Fault | None:
    """What a write would meet at this moment. On a busy SQLite that is often a lock, which is normal."""
    if (free := free_bytes()) is not None and free < _LEAST_FREE_BYTES:
        return faults.FULL
    return _try_sqlite() if db.engine.name == "sqlite" else _try_postgresql()


def free_bytes() -> int | None:
    """On the database's disk. PostgreSQL does not tell."""
    return shutil.disk_usage(Path(db.engine.url.database or "").parent).free if db.engine.name == "sqlite" else None


def used_bytes() -> int:
    """For PostgreSQL, the figure that hosts charge by. SQLite's free pages are left out, as it fills those first."""
    query = "SELECT pg_database_size(current_database())"
    if db.engine.name == "sqlite":
        pages = "(SELECT * FROM pragma_page_count) - (SELECT * FROM pragma_freelist_count)"
        query = f"SELECT ({pages}) * page_size FROM pragma_page_size"
    return int(db.session.execute(text(query)).scalar_one())


def _try_sqlite() -> Fault | None:
    with db.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as own, waiting.not_waiting(own):
        try:
            own.exec_driver_sql(_WRITES_NOTHING)
        except OperationalError as error:
            return faults.explain(error)
    return None


def _try_postgresql() -> Fault | None:
    """With little memory allowed, a small query needs a temporary file, so it finds a full disk before writes do."""
    connection = db.session.connection()
    if not connection.scalar(_MAY_WRITE, {"right": "INSERT"}):
        return faults.READ_ONLY
    trial = connection.begin_nested()
    try:
        connection.exec_driver_sql(f"SET LOCAL work_mem = '64kB'; {_NEEDS_A_FILE}")
    except OperationalError as error:
        if error.connection_invalidated:
            raise
        return faults.FULL if faults.explain(error) == faults.FULL else None  # Temporary files may be forbidden.
    finally:
        trial.rollback()
    return None
