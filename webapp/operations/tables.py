"""Postbook's tables as a database has them at some revision, which today's models may no longer describe."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import (
    JSON,
    Column,
    Connection,
    MetaData,
    Select,
    Table,
    Text,
    cast,
    create_engine,
    func,
    inspect,
    select,
    text,
)

from webapp.db import schema

_NOT_DATA = (schema.VERSION_TABLE, "search_fts")  # FTS5's tables are an index, which only SQLite has.


@contextmanager
def fresh(revision: str) -> Iterator[Connection]:
    """A new database at this revision, in memory."""
    engine = create_engine("sqlite://")
    with engine.begin() as connection:
        schema.migrate(connection, revision)
        yield connection
    engine.dispose()


def reflect(connection: Connection, revision: str) -> list[Table]:
    """Each comes after those it refers to. Other programs' tables in the same database are left out."""
    with fresh(revision) as model:
        names = [name for name in inspect(model).get_table_names() if not name.startswith(_NOT_DATA)]
    metadata = MetaData()
    metadata.reflect(connection, only=names)
    return metadata.sorted_tables


def rows(table: Table) -> Select[Any]:
    """In the order of their keys, so a row follows the one it refers to. JSON is text, so its null is not NULL."""
    columns = [cast(column, Text).label(column.name) if is_json(column) else column for column in table.columns]
    return select(*columns).order_by(*table.primary_key)


def is_json(column: Column[Any]) -> bool:
    return isinstance(column.type, JSON)


def last_id(connection: Connection, table: Table) -> int | None:
    found: int | None = None
    if connection.dialect.name == "sqlite":
        found = connection.scalar(text("SELECT seq FROM sqlite_sequence WHERE name = :name"), {"name": table.name})
    elif sequence := _sequence(connection, table):
        found = connection.scalar(text(f"SELECT last_value FROM {sequence} WHERE is_called"))
    return found


def continue_ids(connection: Connection, table: Table, after: int | None) -> None:
    """New rows get ids above this one, and above any in the table."""
    if table.autoincrement_column is None:
        return
    last = max(after or 0, connection.scalar(select(func.max(table.autoincrement_column))) or 0)
    if connection.dialect.name != "sqlite":
        if last and (sequence := _sequence(connection, table)):
            connection.execute(text("SELECT setval(:sequence, :last)"), {"sequence": sequence, "last": last})
        return
    counted = "SELECT name, :last FROM sqlite_master WHERE name = :name AND sql LIKE '%AUTOINCREMENT%'"
    for statement in ("DELETE FROM sqlite_sequence WHERE name = :name", f"INSERT INTO sqlite_sequence {counted}"):
        connection.execute(text(statement), {"name": table.name, "last": last})


def _sequence(connection: Connection, table: Table) -> str | None:
    column = table.autoincrement_column
    return None if column is None else connection.scalar(select(func.pg_get_serial_sequence(table.name, column.name)))
