"""Forms for one record, which change only what was touched and create a thing once however often they are sent."""

import hashlib
import secrets
from typing import Any

from flask import request
from wtforms import HiddenField

from webapp.db import Referenced
from webapp.web.forms import Form


class RecordForm(Form):
    """Its template must hold `form.seen`."""

    seen = HiddenField()  # A random word, then a hash of each field as it was first shown.

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if request.method != "POST" or options.get("formdata", True) is None:
            self.seen.data = " ".join([secrets.token_hex(8), *self._hashes().values()])

    def typed(self) -> dict[str, Any]:
        """A browser ends the lines of a text area with CR LF, whatever they ended with before."""
        values = self.values("seen").items()
        return {name: value.replace("\r\n", "\n") if isinstance(value, str) else value for name, value in values}

    def touched(self) -> dict[str, Any]:
        """Leaving the rest out keeps what a field cannot show, and what someone else has changed meanwhile."""
        seen, hashes = set((self.seen.data or "").split()), self._hashes()
        return {name: value for name, value in self.typed().items() if hashes[name] not in seen}

    def record(self, record_type: str, model: type[Referenced], row: Referenced | None) -> dict[str, Any]:
        if row:
            return {"type": record_type, "ref": row.ref, **self.touched()}
        return {"type": record_type, "ref": self.new_ref(model), **self.typed()}

    def new_ref(self, model: type[Referenced]) -> str:
        """The same for a double click, and another once anything is typed differently."""
        return f"{model.__name__.lower()}-{_hash(self.seen.data or secrets.token_hex(8), self._hashes())}"

    def _hashes(self) -> dict[str, str]:
        typed = self.typed().items()
        return {
            name: _hash(name, sorted(value) if value and isinstance(value, list) else str(value or ""))
            for name, value in typed
        }


def _hash(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:14]
