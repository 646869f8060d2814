"""The terms in which the sample story is told: who did what, and when."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

ZONE = "Europe/London"
Record = dict[str, Any]


class Step(NamedTuple):
    at: datetime
    by: str | None  # The ref of a user or a person. None is the command line.
    deeds: tuple[Record | Callable[[], None], ...]


@dataclass(frozen=True)
class Calendar:
    """Days count from today, so -1 is yesterday."""

    now: datetime

    def day(self, number: int, hour: str = "") -> str:
        """As a record spells a date, or a time in the event's zone."""
        return f"{self.now.astimezone(ZoneInfo(ZONE)).date() + timedelta(days=number)}{hour and 'T'}{hour}"

    def moment(self, number: int, hour: str) -> datetime:
        date = datetime.fromisoformat(self.day(number)).date()
        return datetime.combine(date, time.fromisoformat(hour), ZoneInfo(ZONE)).astimezone(UTC)

    def on(self, number: int, hour: str, by: str | None, *deeds: Record | Callable[[], None]) -> Step:
        return Step(self.moment(number, hour), by, deeds)

    def ago(self, minutes: int, by: str, *deeds: Record) -> Step:
        return Step(self.now - timedelta(minutes=minutes), by, deeds)


def record(type_name: str, ref: str, **fields: object) -> Record:
    return {"type": type_name, "ref": ref, **fields}
