"""Storing many new objects without the session, whose bookkeeping for each costs more than the database's work."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Mapper

from webapp.db.base import Base, db
from webapp.db.bulk import insert_many


def store(objects: Sequence[Base]) -> None:
    """They gain their ids and defaults, but join no session: a later change to one of them is not saved.

    On SQLite the caller must hold the write lock.
    """
    by_table: dict[Any, list[Base]] = defaultdict(list)
    for each in objects:
        by_table[each.__table__].append(each)
    for table in Base.metadata.sorted_tables:
        if some := by_table.get(table):
            _store(table, sa.inspect(type(some[0])), [vars(each) for each in some])


def _store(table: sa.Table, mapper: Mapper[Any], rows: list[dict[str, Any]]) -> None:
    for row, number in zip(rows, _next_ids(table, len(rows)), strict=True):
        row["id"] = number
    for column in table.c:
        default: Any = column.default
        for row in rows if default else ():
            if row.get(column.key) is None:
                row[column.key] = default.arg(None) if default.is_callable else default.arg
    links = []
    for relation in mapper.relationships:
        name, column_name = relation.key, str(relation.synchronize_pairs[0][1].key)
        related = [(row, row[name]) for row in rows if row.get(name)]
        if relation.secondary_synchronize_pairs:
            other_name = str(relation.secondary_synchronize_pairs[0][1].key)
            pairs = [{column_name: row["id"], other_name: other.id} for row, others in related for other in others]
            links.append((relation.secondary, pairs))
        else:
            for row, other in related:
                row[column_name] = other.id
    names = table.c.keys()
    insert_many(table, [dict(zip(names, map(row.get, names), strict=True)) for row in rows])
    for secondary, pairs in links:
        insert_many(secondary, pairs)


def _next_ids(table: sa.Table, count: int) -> Sequence[int]:
    if db.engine.name == "postgresql":
        query = "SELECT nextval(pg_get_serial_sequence(:name, 'id')) FROM generate_series(1, :count)"
        return db.session.scalars(sa.text(query), {"name": table.name, "count": count}).all()
    last = db.session.scalar(sa.text("SELECT seq FROM sqlite_sequence WHERE name = :name"), {"name": table.name}) or 0
    return range(last + 1, last + 1 + count)
