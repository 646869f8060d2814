"""Finding a thing by its ref, and text whatever its case, on both databases."""

import re
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, SQLColumnExpression, Text, func, or_, select, true

from webapp.db.base import Referenced, db
from webapp.errors import Unknown

R = TypeVar("R", bound=Referenced)
_LONGEST = 500


def by_ref(model: type[R], ref: str) -> R:
    if found := db.session.scalar(select(model).where(model.ref == ref)):
        return found
    raise Unknown(f"there is no {model.__name__.lower()} with the ref {ref!r}")


def contains(text: str, *columns: SQLColumnExpression[Any]) -> ColumnElement[bool]:
    """True where any of the columns holds the text, in which no character is a wildcard."""
    if not (text := text.strip()[:_LONGEST]):
        return true()
    return or_(*(_holds(column, text) for column in columns))


def _holds(column: SQLColumnExpression[Any], text: str) -> ColumnElement[bool]:
    """Folding ASCII alone is several times faster, so the text's longest stretch of it is looked for first."""
    sqlite = db.engine.dialect.name == "sqlite"  # Whose LIKE ignores the case of ASCII, and of nothing else.
    stretch = max(re.split(r"[^\0-\x7f]", text), key=len).lower()
    folded = column if sqlite else func.lower(column.collate("C"), type_=Text)
    quick = folded.like("%" + re.sub(r"[/%_]", r"/\g<0>", stretch) + "%", escape="/")
    if text.isascii():
        return quick
    pattern = f"*{''.join(map(_any_case, text))}*"
    return quick & (column.bool_op("GLOB")(pattern) if sqlite else column.icontains(text, autoescape=True))


def _any_case(character: str) -> str:
    forms = {form for form in (character, character.lower(), character.upper()) if len(form) == 1}
    return f"[{''.join(sorted(forms))}]" if len(forms) > 1 or character in "*?[" else character
