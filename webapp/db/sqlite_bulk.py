"""Inserting many rows into SQLite, where SQLAlchemy's work for each value outweighs the database's own."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any

import sqlalchemy as sa

from webapp.db.base import AnyRow, UtcTime, db

_MANY = 100
_MOST_PARAMETERS = 32_766


def suits(table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> bool:
    """SQLAlchemy fills in the defaults that a model declares, so the rows must leave none to it."""
    return len(rows) >= _MANY and all(column.key in rows[0] for column in table.c if column.default)


def insert_new(table: sa.Table, rows: Sequence[Mapping[str, Any]], returning: tuple[str, ...]) -> list[AnyRow]:
    """The columns given back are as SQLite stores them, which suits numbers, text and bytes."""
    connection, names = db.session.connection(), list(rows[0])
    quoted = connection.dialect.identifier_preparer.quote
    start = f"INSERT INTO {quoted(table.name)} ({', '.join(map(quoted, names))}) VALUES"
    end = f"ON CONFLICT DO NOTHING RETURNING {', '.join(map(quoted, returning))}"
    marks, size = f"({', '.join('?' * len(names))})", _MOST_PARAMETERS // len(names)
    added: list[AnyRow] = []
    for some in (rows[at : at + size] for at in range(0, len(rows), size)):
        columns = [_as_stored(table.c[name], [row[name] for row in some], connection.dialect) for name in names]
        values = tuple(chain.from_iterable(zip(*columns, strict=True)))
        added += connection.exec_driver_sql(f"{start} {', '.join([marks] * len(some))} {end}", values).all()
    return added


def _as_stored(column: sa.Column[Any], values: list[Any], dialect: sa.Dialect) -> Iterable[Any]:
    if not (spell := column.type.dialect_impl(dialect).bind_processor(dialect)):
        return values
    return map(cache(spell) if isinstance(column.type, UtcTime) else spell, values)
