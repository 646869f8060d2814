"""Finding a thing by its ref, and text whatever its case, on both databases."""

import re
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, LargeBinary, SQLColumnExpression, Text, cast, func, or_, select, true

from webapp.db.base import Referenced, db
from webapp.errors import Unknown

R = TypeVar("R", bound=Referenced)
_LONGEST = 500
_SIGMAS = "Σςσ"  # One capital with two small forms, of which the first ends a word.


def by_ref(model: type[R], ref: str) -> R:
    if found := db.session.scalar(select(model).where(model.ref == ref)):
        return found
    raise Unknown(f"there is no {model.__name__.lower()} with the ref {ref!r}")


def contains(text: str, *columns: SQLColumnExpression[Any]) -> ColumnElement[bool]:
    """True where any of the columns holds the text, in which no character is a wildcard."""
    if not (text := sought(text)):
        return true()
    return or_(*(_holds(column, text) for column in columns))


def sought(text: str) -> str:
    """As much of the text as `contains` looks for."""
    return text.strip()[:_LONGEST]


def folded(text: str) -> str:
    """Whatever either database takes for the same letter is the same here. A dot above is what İ would leave."""
    return text.upper().casefold().replace("\N{COMBINING DOT ABOVE}", "")


def has_exactly(column: SQLColumnExpression[Any], text: str) -> ColumnElement[bool]:
    if _on_sqlite():  # Bytes are compared without being decoded.
        return func.instr(cast(column, LargeBinary), text.encode()) > 0
    return func.strpos(column, text) > 0


def _holds(column: SQLColumnExpression[Any], text: str) -> ColumnElement[bool]:
    """Folding ASCII alone is several times faster, so the other letters are compared last, in the few rows left."""
    pieces = "".join("\0" if _is_hard(character) else character for character in text).split("\0")
    if len(pieces) == 1:
        return _like(column, pieces)
    pattern = f"*{''.join(map(_any_case, text))}*"
    exact = column.bool_op("GLOB")(pattern) if _on_sqlite() else _ilike(column, text)
    if sum(map(str.isalnum, "".join(pieces))) > 1:
        return _like(column, pieces) & exact
    return _has_a_letter_of(column, text) & exact


def _is_hard(character: str) -> bool:
    """It has a case, which folding ASCII does not remove."""
    return not character.isascii() and character.lower() != character.upper()


def _like(column: SQLColumnExpression[Any], pieces: list[str]) -> ColumnElement[bool]:
    """With any one character between two pieces, and whatever the case of ASCII."""
    pattern = "_".join(re.sub(r"[/%_]", r"/\g<0>", piece) for piece in pieces).lower()
    if not _on_sqlite() and pattern != pattern.upper():  # SQLite's LIKE ignores the case of ASCII by itself.
        column = func.lower(column.collate("C"), type_=Text)
    return column.like(f"%{pattern}%", escape="/" if re.search(r"[/\\]", pattern) else None)


def _ilike(column: SQLColumnExpression[Any], text: str) -> ColumnElement[bool]:
    if not set(text).isdisjoint(_SIGMAS):
        alike = _SIGMAS[-1] * len(_SIGMAS)
        column, text = func.translate(column, _SIGMAS, alike, type_=Text), text.translate(str.maketrans(_SIGMAS, alike))
    return column.icontains(text, autoescape=True)


def _has_a_letter_of(column: SQLColumnExpression[Any], text: str) -> ColumnElement[bool]:
    """For a text with next to no ASCII, such as a Greek name."""
    pairs = (forms for forms in map(_forms, filter(_is_hard, text)) if len(forms) == 2 and not forms[0].isascii())
    if not (forms := next(pairs, None)):
        return true()
    beyond_ascii = func.length(cast(column, LargeBinary)) if _on_sqlite() else func.octet_length(column)
    return (beyond_ascii > func.length(column)) & or_(*(column.like(f"%{form}%") for form in forms))


def _forms(character: str) -> list[str]:
    if character in _SIGMAS:
        return list(_SIGMAS)
    return sorted({form for form in (character, character.lower(), character.upper()) if len(form) == 1})


def _any_case(character: str) -> str:
    forms = _forms(character)
    return f"[{''.join(forms)}]" if len(forms) > 1 or character in "*?[" else character


def _on_sqlite() -> bool:
    return db.engine.dialect.name == "sqlite"
