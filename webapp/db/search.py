"""Finding text, whatever its case, on both databases."""

import re
from typing import Any

from sqlalchemy import ColumnElement, SQLColumnExpression, Text, func, or_, true

from webapp.db.base import db

_LONGEST = 500


def contains(text: str, *columns: SQLColumnExpression[Any]) -> ColumnElement[bool]:
    """True where any of the columns holds the text, in which no character is a wildcard."""
    if not (text := text.strip()[:_LONGEST]):
        return true()
    if db.engine.dialect.name != "sqlite":
        return or_(*(_in_postgresql(text, column) for column in columns))
    if text.isascii():
        return or_(*(column.contains(text, autoescape=True) for column in columns))
    # SQLite's LIKE knows the case of ASCII alone.
    pattern = f"*{''.join(map(_any_case, text))}*"
    return or_(*(column.bool_op("GLOB")(pattern) for column in columns))


def _in_postgresql(text: str, column: SQLColumnExpression[Any]) -> ColumnElement[bool]:
    """Folding ASCII alone is several times faster, so the text's longest stretch of it is looked for first."""
    stretch = max(re.split(r"[^\0-\x7f]", text), key=len)
    quick = func.lower(column.collate("C"), type_=Text).contains(stretch.lower(), autoescape=True)
    return quick if stretch == text else quick & column.icontains(text, autoescape=True)


def _any_case(character: str) -> str:
    forms = {form for form in (character, character.lower(), character.upper()) if len(form) == 1}
    return f"[{''.join(sorted(forms))}]" if len(forms) > 1 or character in "*?[" else character
