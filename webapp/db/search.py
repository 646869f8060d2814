"""Finding text, whatever its case, on both databases."""

from typing import Any

from sqlalchemy import ColumnElement, SQLColumnExpression, or_, true

from webapp.db.base import db

_LONGEST = 500


def contains(text: str, *columns: SQLColumnExpression[Any]) -> ColumnElement[bool]:
    """True where any of the columns holds the text, in which no character is a wildcard."""
    if not (text := text.strip()[:_LONGEST]):
        return true()
    if text.isascii() or db.engine.dialect.name != "sqlite":
        return or_(*(column.icontains(text, autoescape=True) for column in columns))
    # SQLite's LIKE knows the case of ASCII alone.
    pattern = f"*{''.join(map(_any_case, text))}*"
    return or_(*(column.bool_op("GLOB")(pattern) for column in columns))


def _any_case(character: str) -> str:
    forms = {form for form in (character, character.lower(), character.upper()) if len(form) == 1}
    return f"[{''.join(sorted(forms))}]" if len(forms) > 1 or character in "*?[" else character
