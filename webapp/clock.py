"""The one source of time. The database's clock is never asked, so tests can move this one."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta

_behind = timedelta()
_stopped: ContextVar[datetime | None] = ContextVar("stopped", default=None)


def now() -> datetime:
    return _stopped.get() or datetime.now(UTC) - _behind


@contextmanager
def stopped_at(moment: datetime) -> Iterator[None]:
    """In this thread alone, to ask what a rule would have said at that moment."""
    token = _stopped.set(moment)
    try:
        yield
    finally:
        _stopped.reset(token)


@contextmanager
def set_back_to(moment: datetime) -> Iterator[None]:
    """For the demo, which makes its history by living through it. In every thread, time runs on from this moment."""
    global _behind
    _behind = datetime.now(UTC) - moment
    try:
        yield
    finally:
        _behind = timedelta()
