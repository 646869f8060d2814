"""Dates and times as a recipient reads them."""

from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from webapp.mail.templates.defaults import base_language

if TYPE_CHECKING:
    from babel import Locale


def format_when(
    start: datetime, zone: str, language: str, *, all_day: bool = False, end: datetime | None = None
) -> str:
    """For example "Monday, 3 May 2027, 14:00 (Europe/Berlin)". An all-day `end` lies on the last day."""
    # Keyed by instant: datetimes in one zone compare equal across the hour that a clock change repeats.
    return _format_when(start.timestamp(), end.timestamp() if end else None, zone, language, all_day)


@lru_cache(maxsize=4096)
def _format_when(start: float, end: float | None, zone: str, language: str, all_day: bool) -> str:
    first = datetime.fromtimestamp(start, ZoneInfo(zone))
    last = datetime.fromtimestamp(end, ZoneInfo(zone)) if end is not None and end > start else None
    day = format_day(first.date(), language)
    if all_day:
        return f"{day} – {format_day(last.date(), language)}" if last and last.date() != first.date() else day
    if last is None:
        until = ""
    elif last.date() == first.date() or (last.time() == time.min and last - first < timedelta(days=1)):
        until = f"–{last:%H:%M}"
    else:
        until = f" – {format_day(last.date(), language)}, {last:%H:%M}"
    return f"{day}, {first:%H:%M}{until} ({zone})"


@lru_cache(maxsize=4096)
def format_day(day: date, language: str) -> str:
    from babel.dates import format_date

    locale = _locale(language)
    pattern = "EEEE, d MMMM y" if locale.language == "en" else "full"
    return " ".join(format_date(day, pattern, locale).split())


@lru_cache(maxsize=128)
def _locale(language: str) -> "Locale":
    from babel import Locale, UnknownLocaleError

    for candidate in (language.replace("-", "_"), base_language(language)):
        try:
            return Locale.parse(candidate)
        except (UnknownLocaleError, ValueError):
            continue
    return Locale("en")
