"""How long after falling due a mail was accepted."""

from typing import Any

from sqlalchemy import ColumnElement, and_, case, func

from webapp.db import db
from webapp.outbox.models import Notification

_N = Notification
# In seconds: at least the first, and less than the second.
BANDS = {
    "under 10 seconds": (None, 10),
    "under a minute": (10, 60),
    "under 10 minutes": (60, 600),
    "under an hour": (600, 3600),
    "an hour or more": (3600, None),
}


def band() -> ColumnElement[str]:
    """Of sent mail."""
    bounded = [(_seconds() < most, name) for name, (_, most) in BANDS.items() if most]
    return case(*bounded, else_=list(BANDS)[-1])


def is_in(name: str) -> ColumnElement[bool]:
    """Of sent mail."""
    least, most = BANDS[name]
    return and_(*([_seconds() >= least] if least else []), *([_seconds() < most] if most else []))


def _seconds() -> ColumnElement[Any]:
    if db.engine.name == "sqlite":
        return func.round((func.julianday(_N.finished_at) - func.julianday(_N.due_at)) * 86400, 3)
    return func.date_part("epoch", _N.finished_at.op("-")(_N.due_at))
