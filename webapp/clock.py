"""The one source of time. The database's clock is never asked, so tests can move this one."""

from datetime import UTC, datetime


def now() -> datetime:
    return datetime.now(UTC)
