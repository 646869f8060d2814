"""Lists that each number their rows under "ID" use the same numbers for different things."""

from collections.abc import Iterable, Sequence

from sqlalchemy import select

from webapp.db import Referenced
from webapp.db.bulk import among, chunks
from webapp.errors import UserError
from webapp.imports.kinds.lookup import plain, scan
from webapp.imports.table import Row


def refuse_strangers(rows: Iterable[Row], model: type[Referenced], telling: Sequence[str]) -> None:
    """A row is a stranger to what is stored under its number if they agree in none of the `telling` fields."""
    query = select(model.ref, *(getattr(model, name) for name in telling))
    for some in chunks(row for row in rows if row.values.get("ref", "").isdecimal()):
        numbered = {row.values["ref"]: row for row in some}
        for ref, *stored in scan(query.where(among(model.ref, numbered))):
            row = numbered[ref]
            pairs = [
                (old, new) for name, old in zip(telling, stored, strict=True) if old and (new := row.values.get(name))
            ]
            if pairs and all(plain(old) != plain(new) for old, new in pairs):
                row.problem = UserError(
                    f"{ref!r} is the ref of {pairs[0][0]!r}, and this row would replace that. If the column only "
                    "numbers the rows, ignore it. If the change is meant, head the column 'ref'",
                    field="ref",
                )
