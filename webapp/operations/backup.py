"""Writing one consistent snapshot of the database to a file."""

from collections.abc import Iterator
from pathlib import Path

from pydantic_core import to_json
from sqlalchemy import Connection, LargeBinary, Table, func, select, text

from webapp import clock
from webapp.db import db, schema
from webapp.db.engine import allow_long_pauses
from webapp.errors import UserError
from webapp.operations import archive, tables

_SNAPSHOT = {"sqlite": "BEGIN", "postgresql": "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"}
# These describe running processes and open pages, not data. A restore builds the search index again.
_LEFT_EMPTY = ("connection_leases", "heartbeats", "submissions", "search_entries", "search_queue", "search_texts")


def back_up(path: Path) -> int:
    """Gives the number of rows. A database that awaits an upgrade is backed up as it is."""
    count = 0

    def lines(revision: str) -> Iterator[bytes]:
        nonlocal count
        yield archive.line(archive.Header(revision=revision, taken_at=clock.now()))
        for table in tables.reflect(connection, revision):
            last_id = tables.last_id(connection, table)
            yield archive.line(archive.Section(table=table.name, columns=table.columns.keys(), last_id=last_id))
            if table.name not in _LEFT_EMPTY:
                query = tables.rows(table).execution_options(yield_per=_rows_at_once(connection, table))
                for batch in connection.execute(query).partitions():
                    count += len(batch)
                    yield b"".join(to_json(tuple(row), bytes_mode="base64") + b"\n" for row in batch)

    with db.engine.connect() as connection:
        connection.execute(text(_SNAPSHOT[connection.dialect.name]))
        allow_long_pauses(connection)
        if (revision := schema.revision_of(connection)) is None:
            raise UserError("there is nothing to back up: the database is empty. Check DATABASE_URL or POSTBOOK_HOME.")
        archive.write(path, lines(revision))
    return count


def _rows_at_once(connection: Connection, table: Table) -> int:
    """Fewer from a table of files."""
    longest = (func.max(func.length(column)) for column in table.columns if isinstance(column.type, LargeBinary))
    size = sum(connection.scalar(select(each)) or 0 for each in longest)
    return min(archive.BATCH_ROWS, 1 + archive.BATCH_BYTES // (1 + size))
