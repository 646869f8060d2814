"""Reading a large value in pieces. Read whole, it would be in memory up to six times over."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import sqlalchemy as sa

from webapp.db.base import db

PIECE_BYTES = 256 * 1024


def pieces(column: Any, key: int) -> Iterator[bytes]:
    """Of the row with this integer primary key, which must exist. All are of one version of it."""
    connection, table = db.session.connection(), column.table
    if connection.dialect.name == "sqlite":
        sqlite: Any = connection.connection.driver_connection
        with sqlite.blobopen(table.name, column.name, key, readonly=True) as blob:
            yield from iter(partial(blob.read, PIECE_BYTES), b"")
        return
    # Appending nothing, in a query that OFFSET keeps apart, has PostgreSQL unpack it once and not for each piece.
    (key_column,) = table.primary_key
    whole = sa.select(column.op("||")(b"").label("data")).where(key_column == key).offset(0).subquery()
    starts = sa.func.generate_series(1, sa.func.length(whole.c.data), PIECE_BYTES).column_valued(joins_implicitly=True)
    query = sa.select(sa.func.substr(whole.c.data, starts, PIECE_BYTES)).select_from(whole)
    with connection.execute(query.execution_options(yield_per=1)) as rows:
        yield from rows.scalars()
