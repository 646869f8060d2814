"""How long after falling due a mail was accepted."""

from typing import Any

from sqlalchemy import ColumnElement, and_, case, func

from webapp.db import db
from webapp.outbox.models import Notification, Status

_N = Notification
ON_TIME = "under 10 seconds"
# In seconds: at least the first, and less than the second.
BANDS = {
    ON_TIME: (None, 10),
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
    least, most = BANDS[name]
    bounds = ([_seconds() >= least] if least else []) + ([_seconds() < most] if most else [])
    return and_(_N.status == Status.SENT, *bounds)


def is_late() -> ColumnElement[bool]:
    return and_(_N.status == Status.SENT, _seconds() >= BANDS[ON_TIME][1])


def _seconds() -> ColumnElement[Any]:
    if db.engine.name == "sqlite":
        return func.round((func.julianday(_N.finished_at) - func.julianday(_N.due_at)) * 86400, 3)
    return func.date_part("epoch", _N.finished_at.op("-")(_N.due_at))
