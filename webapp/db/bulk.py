"""Writing many rows at once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, bindparam, insert, update
from sqlalchemy.dialects import postgresql, sqlite

from webapp.db.base import AnyRow, db

T = TypeVar("T")
Values = Mapping[str, Any]


def chunks(items: Iterable[T], size: int = 1000) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def among(column: Any, values: Iterable[Any]) -> ColumnElement[bool]:
    """`column IN values`, for a list made by the program."""
    condition: ColumnElement[bool] = column.in_(list(values))
    return condition


def insert_many(model: Any, rows: Sequence[Values]) -> None:
    if rows:
        db.session.execute(insert(model.__table__), rows)


def upsert(model: Any) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that can say what to do on a conflict."""
    dialect = sqlite if db.engine.name == "sqlite" else postgresql
    statement: postgresql.Insert | sqlite.Insert = dialect.insert(model.__table__)
    return statement


def insert_new(model: Any, rows: Sequence[Values], *returning: Any) -> Sequence[AnyRow]:
    """Insert the rows that break no unique constraint, and give these columns of them."""
    if not rows:
        return []
    statement = upsert(model).on_conflict_do_nothing().returning(*returning)
    return db.session.execute(statement, rows).all()


def update_many(model: Any, rows: Sequence[Values], *conditions: ColumnElement[bool]) -> None:
    """Give each row, named by its `id`, its own values. All must name the same columns."""
    if rows:
        table = model.__table__
        renamed = [{("row_id" if name == "id" else name): value for name, value in row.items()} for row in rows]
        db.session.execute(update(table).where(table.c.id == bindparam("row_id"), *conditions), renamed)
