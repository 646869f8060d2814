"""The one source of time. The database's clock is never asked, so tests can move this one."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

_behind = timedelta()


def now() -> datetime:
    return datetime.now(UTC) - _behind


@contextmanager
def set_back_to(moment: datetime) -> Iterator[None]:
    """For the demo, which makes its history by living through it. In every thread, time runs on from this moment."""
    global _behind
    _behind = datetime.now(UTC) - moment
    try:
        yield
    finally:
        _behind = timedelta()
