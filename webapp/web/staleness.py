"""A page that was opened before someone else's change does not undo it.

A form carries a hash of each value that it showed. Comparing that with what is posted and with what is stored now
tells who changed a field: the user, someone else, or both.
"""

import hashlib
from collections.abc import Collection, Iterable
from typing import Any
from urllib.parse import parse_qs, urlencode

from wtforms import BooleanField, Field, FileField, HiddenField, PasswordField, SelectField, SelectMultipleField

_LONGEST_QUOTE = 200


class Shown:
    """Made while the fields hold the stored values. As text, it is the value of the form's hidden field."""

    def __init__(self, fields: Iterable[Field]) -> None:
        self._fields = {one.name: one for one in fields if not isinstance(one, HiddenField | PasswordField | FileField)}
        self._stored = {name: _values(field) for name, field in self._fields.items()}
        self._shown = {name: _hashes(values) for name, values in self._stored.items()}
        self._changed_by_others: set[str] = set()

    def __str__(self) -> str:
        return urlencode({name: " ".join(sorted(hashes)) for name, hashes in self._shown.items()})

    def merge(self, posted: str) -> None:
        """Give each field that the user left alone its stored value. A script that posts no hashes sets them all."""
        carried = parse_qs(posted, keep_blank_values=True)
        self._shown = {name: set(carried[name][0].split()) for name in self._fields if name in carried}
        for name, shown in self._shown.items():
            field, stored = self._fields[name], self._stored[name]
            typed = _values(field)
            if shown != _hashes(stored) and typed != stored:
                self._changed_by_others.add(name)
            if isinstance(field, SelectMultipleField):
                # Each box is a value of its own, so two users' ticks never clash.
                field.data = [one for one in {**typed, **stored} if _is_ticked(one, shown, typed, stored)]
            elif _hashes(typed) == shown or typed == stored:
                field.raw_data = None
                field.process(None, field.object_data)
            else:
                continue
            self._shown[name] = _hashes(stored)

    def is_touched(self, name: str) -> bool:
        return name not in self._shown or _hashes(_values(self._fields[name])) != self._shown[name]

    def mark_clashes(self, together: Collection[str]) -> bool:
        """Once the user has been shown the other change, saving again is a decision, and goes through."""
        group_is_touched, found = any(map(self.is_touched, together)), False
        for name in self._changed_by_others:
            field, stored = self._fields[name], self._stored[name]
            if self._shown[name] != _hashes(stored):
                advice = "Save again to replace that with yours."
            elif name in together and group_is_touched:
                advice = "Check that your change still fits, then save again."
            else:
                continue
            news = f"Since you opened this page, someone has {_deed(field, next(iter(stored)))}."
            field.errors, self._shown[name], found = [*field.errors, f"{news} {advice}"], _hashes(stored), True
        return found


def _values(field: Any) -> dict[str, None]:
    """As the page shows them, in order. Only a group of boxes has other than one."""
    if isinstance(field, SelectMultipleField):
        return dict.fromkeys(field.data or ())
    # Despite its name, `_value` is how WTForms documents that a field gives its text to a widget.
    text = str(field.data or "") if isinstance(field, BooleanField | SelectField) else field._value()  # noqa: SLF001
    return {text.replace("\r\n", "\n"): None}


def _hashes(values: Iterable[str]) -> set[str]:
    return {hashlib.sha256(ascii(value).encode()).hexdigest()[:14] for value in values}


def _is_ticked(box: str, shown: set[str], typed: Collection[str], stored: Collection[str]) -> bool:
    was_ticked = _hashes([box]) <= shown
    return box in stored if (box in typed) == was_ticked else box in typed


def _deed(field: Field, value: str) -> str:
    if isinstance(field, BooleanField):
        return "ticked this" if value else "unticked this"
    if isinstance(field, SelectField):
        value = next((str(option.label.text) for option in field if option.data == value), value)
    quote = value if len(value) <= _LONGEST_QUOTE else f"{value[:_LONGEST_QUOTE]}…"
    return f"changed this to “{quote}”" if value else "emptied this"
