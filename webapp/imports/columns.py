"""Matching a file's headings to fields."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from webapp.errors import UserError
from webapp.imports.options import IGNORE
from webapp.imports.words import folded, listed, unaccented

# A ticket shop's "Attendee email" counts for more than its "Email", which is the buyer's.
_ATTENDEE = re.compile(r"attendee(?:'?s\b)?|(?:du |del )?(?:participant|asistent)e?s?\b|teilnehmer(?:\W?in(?:nen)?)?")
# Words that a heading may have besides a field's name, with how far they move it down the order.
_EXTRAS = (
    (_ATTENDEE, -100),
    (re.compile(r"(?:(?<=mail)|(?<=address)|(?<=adresse))\s*\(.*"), 50),
    (re.compile(r"guest"), 100),  # Beside "Name", a "Guest name" is whom they bring.
    (re.compile(r"(?:buyer|purchaser|order)(?=\W*e-?mail\W*$)"), 200),
)
_QUESTION = re.compile(r"^(?:what(?:is|s)|(?:please)?enter)?(?:your|ihre?|deine?|votre|tu)|(?:required|optional)$")

Match = dict[str, list[int]]  # Each field's columns. The first whose cell is filled gives the value.


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    synonyms: str  # Parted by commas, the surest first.
    read: Callable[[str], Any] | None = None


class Matcher:
    def __init__(self, fields: Sequence[Field]) -> None:
        self._fields = {field.name: field for field in fields}
        self._known: dict[str, tuple[int, str]] = {}
        for field in fields:
            for rank, word in enumerate(listed(f"{field.name}, {field.label}, {field.synonyms}")):
                self._known.setdefault(word, (rank, field.name))

    def match(self, headings: Sequence[str], chosen: Mapping[int, str] | None = None) -> Match:
        ranked = []
        for index, heading in enumerate(headings):
            rank, name = self._guess(unaccented(heading[:200]).replace("#", " number"))
            if chosen and chosen.get(index, name) != name:
                rank, name = -1000, chosen[index]
            ranked.append((rank, index, name))
        match: Match = {}
        for _, index, name in sorted(ranked):
            if name != IGNORE:
                match.setdefault(name, []).append(index)
        return match

    def chosen(self, headings: Sequence[str], choices: Mapping[str, str]) -> dict[int, str]:
        """The user's own matches, by the index of their column."""
        places = {folded(heading): index for index, heading in reversed(list(enumerate(headings)))}
        places |= {str(index + 1): index for index in range(len(headings))}
        for column, name in choices.items():
            if folded(column) not in places:
                raise UserError(f"there is no column {column!r}; there are {', '.join(headings)}")
            if name != IGNORE and name not in self._fields:
                raise UserError(f"there is no field {name!r}; use one of {', '.join(self._fields)} or {IGNORE}")
        return {places[folded(column)]: name for column, name in choices.items()}

    def _guess(self, heading: str) -> tuple[int, str]:
        word = folded(heading)
        shortened = ((folded(extra.sub("", heading)), shift) for extra, shift in _EXTRAS)
        for spelling, shift in ((word, 0), (_QUESTION.sub("", word), 0), *shortened):
            if found := self._known.get(spelling):
                return found[0] + shift, found[1]
        return 0, IGNORE
