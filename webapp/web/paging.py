"""Keyset paging: a page costs the same however deep it lies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from flask import abort, current_app, request
from itsdangerous import BadData, URLSafeSerializer
from sqlalchemy import Select, SQLColumnExpression, literal, tuple_

from webapp.db import db
from webapp.web.display import alphabetical, url_with

PER_PAGE = 50


@dataclass(frozen=True)
class Page:
    items: list[Any]
    previous_url: str | None
    next_url: str | None
    descending: bool

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)


def paginate(
    query: Select[*tuple[Any, ...]],
    *keys: SQLColumnExpression[Any],
    descending: bool = True,
    per_page: int = PER_PAGE,
    arg: str = "page",
) -> Page:
    """The keys are never NULL and together unique, so end them with the id. One selected thing is given bare."""
    # Signed, so that a position holds only values of the keys' own types.
    signer = URLSafeSerializer(current_app.config["SECRET_KEY"], salt=f"page {[str(key) for key in keys]}")
    back, position = _position(signer, request.args.get(arg))
    downward, bare = descending != back, len(query.column_descriptions) == 1
    if position:
        row, edge = tuple_(*keys), tuple_(*map(_bound, position, tuple_(*keys).clauses))
        query = query.where(row < edge if downward else row > edge)
    query = query.add_columns(*(key.label(f"key_{number}") for number, key in enumerate(keys)))
    query = query.order_by(None).order_by(*(key.desc() if downward else key.asc() for key in keys))
    rows = list(db.session.execute(query.limit(per_page + 1)))
    more, rows = len(rows) > per_page, rows[:per_page]
    if back:
        rows.reverse()

    def url(backward: bool) -> str:
        values = rows[0 if backward else -1][-len(keys) :] if rows else None
        return url_with(**{arg: values and signer.dumps([backward, _plain(values)])})

    earlier, later = (more, True) if back else (bool(position), more)
    items = [row[0] if bare else row for row in rows]
    return Page(items, url(True) if earlier else None, url(False) if later else None, descending)


def paginate_by_name(query: Select[Any], attribute: str) -> Page:
    """For a table that is small enough to sort here, and so needs no column of sort keys."""
    rows = alphabetical(db.session.scalars(query), attribute)
    signer = URLSafeSerializer(current_app.config["SECRET_KEY"], salt="page by name")
    _, position = _position(signer, request.args.get("page"))
    start = position[0] if position else 0

    def url(first: int) -> str | None:
        return url_with(page=signer.dumps([False, [first]])) if first >= 0 else None

    end = start + PER_PAGE
    return Page(rows[start:end], url(start - PER_PAGE), url(end) if end < len(rows) else None, descending=False)


def _position(signer: URLSafeSerializer, token: str | None) -> tuple[bool, list[Any]]:
    try:
        back, position = signer.loads(token) if token else (False, [])
    except BadData:
        abort(400, "This link to a page of the list is damaged. Open the list again.")
    return back, position


def _plain(values: Sequence[Any]) -> list[Any]:
    return [{"at": value.isoformat()} if isinstance(value, date) else value for value in values]


def _bound(value: Any, key: Any) -> Any:
    if not isinstance(value, dict):
        return literal(value)
    return literal((datetime if "T" in value["at"] else date).fromisoformat(value["at"]), key.type)
