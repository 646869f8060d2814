"""Dates and times as people write them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time
from functools import cache, lru_cache
from typing import NamedTuple

from babel import Locale

from webapp.imports.cells import LANGUAGES
from webapp.imports.options import DateOrder
from webapp.imports.words import folded, unaccented

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:T\d\d:\d\d.*)?")
_TIME = re.compile(
    r"""(?:^|(?<=[\s,t]))(?P<hour>\d\d?)
    (?:(?:[:.]|\s?h\s?)(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?|(?=\s*(?:[ap]\.?\s?m|uhr|h)))
    \s*(?:(?P<half>[ap])\.?\s?m\.?|uhr|hrs|h)?
    \s*(?P<utc>z|utc|gmt)?\s*(?:(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?)?$""",
    re.VERBOSE,
)
_SPAN = re.compile(r"(?P<start>.*\S) ?(?:[-\u2013\u2014]| to | bis ) ?(?P<end>\d[^-]*)")
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.] ?(\d\d?)[-/.] ?(\d\d?)\.?|(\d\d)(\d\d))")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|(?<!-)\d\d)")
_FILLERS = {"st", "nd", "rd", "th", "er", "of", "the", "at", "den", "um", "le", "a", "de", "del", "la", "las", "t"}
_LONGEST = 80


class TwoWays(ValueError):
    """The date can be read with the day first or with the month first."""


class When(NamedTuple):
    day: date | None
    clock: time | None


class Orders:
    """What the dates that can be read only one way say about others with the same separator."""

    def __init__(self, texts: Iterable[str]) -> None:
        shown: dict[str, set[DateOrder]] = defaultdict(set)
        for found in filter(None, map(_year_last, texts)):
            first, second = int(found[1]), int(found[3])
            if first > 12 >= second or second > 12 >= first:
                shown[found[2]].add("day-first" if first > 12 else "month-first")
        self._settled = {separator: orders.pop() for separator, orders in shown.items() if len(orders) == 1}

    def of(self, text: str) -> DateOrder | None:
        found = _year_last(text) if self._settled else None
        return self._settled.get(found[2]) if found else None


def _year_last(text: str) -> re.Match[str] | None:
    return None if _ISO.fullmatch(text) else re.search(r"(?<![\d:/.-])" + _YEAR_LAST.pattern, text[:_LONGEST])


def span(text: str) -> tuple[str, str] | None:
    """The start and the end of text such as "3 May 2027 14:00-16:00"."""
    found = _SPAN.fullmatch(" ".join(unaccented(text[:_LONGEST]).split()))
    if not found or _ISO.fullmatch(text):
        return None
    first, last = _TIME.search(found["start"]), _TIME.fullmatch(found["end"])
    if not (first and last and _are_written_alike(first, last)):
        return None
    with suppress(ValueError):
        if _clock(first) < _clock(last):
            return found["start"], found["end"]
    return None


def _are_written_alike(*clocks: re.Match[str]) -> bool:
    """In "2:00-4:00 pm" the start lacks its half of the day, and "04:00:00-05:00" has an offset."""
    forms = {(bool(found["half"]), bool(found["second"])) for found in clocks}
    return len(forms) == 1 and not any(found["utc"] or found["sign"] for found in clocks)


@lru_cache(maxsize=4096)
def read(text: str, order: DateOrder | None) -> When:
    """A date, a time of day, or both."""
    try:
        if _ISO.fullmatch(text):
            moment = datetime.fromisoformat(text)
            return When(moment.date(), moment.timetz() if "T" in text else None)
        return _spelled(" ".join(unaccented(text[:_LONGEST]).split()), order)
    except TwoWays:
        raise TwoWays(f"{text!r} can be read two ways; say whether the day or the month comes first") from None
    except ValueError:
        how = f"read {order.replace('-', ' ')}, " if order else ""
        raise ValueError(
            f"{how}{text[:_LONGEST]!r} is not a date or time; write 2027-05-03 or 2027-05-03 14:00"
        ) from None


def _spelled(text: str, order: DateOrder | None) -> When:
    clock = _TIME.search(text)
    day = text[: clock.start()] if clock else text
    return When(_day(day, order) if day else None, _clock(clock) if clock else None)


def _clock(found: re.Match[str]) -> time:
    hour = int(found["hour"])
    if found["half"]:
        if not 1 <= hour <= 12:
            raise ValueError
        hour = hour % 12 + 12 * (found["half"] == "p")
    offset = "Z" if found["utc"] else ""
    if found["sign"]:
        # 22:00-02:00 is a span of time more often than it is a time in Greenland.
        if found["sign"] == "-" and not (found["utc"] or found["second"] or found[0][-4:].isdecimal()):
            raise ValueError
        offset = f"{found['sign']}{found['hours']:0>2}:{found['minutes'] or '00'}"
    return time.fromisoformat(f"{hour:02}:{found['minute'] or '00'}:{found['second'] or '00'}{offset}")


def _day(text: str, order: DateOrder | None) -> date:
    months, weekdays = _names()
    words = [word for word in re.findall(r"[^\W\d]+", text) if word not in _FILLERS]
    numbers = re.findall(r"\d+", text)
    if words and words[0] in weekdays and (len(words) > 1 or len(numbers) == 3):
        del words[0]
    if not words:
        return _numeric(re.sub(r"^\D+|\D+$", "", text), order)
    if len(words) > 1 or words[0] not in months or len(numbers) != 2:
        raise ValueError
    day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
    return date(_year(year), months[words[0]], int(day))


def _numeric(text: str, order: DateOrder | None) -> date:
    if found := _YEAR_FIRST.fullmatch(text):
        return date(*(int(part) for part in found.groups() if part))
    if not (found := _YEAR_LAST.fullmatch(text)):
        raise ValueError
    first, second = int(found[1]), int(found[3])
    # Wherever dates are written with dots, the day comes first.
    if not order and found[2] != "." and first != second and max(first, second) <= 12:
        raise TwoWays
    day, month = (second, first) if order == "month-first" or (not order and second > 12) else (first, second)
    return date(_year(found[4]), month, day)


def _year(digits: str) -> int:
    if len(digits) not in (2, 4):
        raise ValueError
    return int(digits) + (0 if len(digits) == 4 else 2000 if int(digits) < 70 else 1900)


@cache
def _names() -> tuple[dict[str, int], set[str]]:
    months, weekdays = {"mrz": 3, "janner": 1}, {"tues", "weds", "thur", "thurs"}
    for locale in map(Locale, LANGUAGES):
        for width in ("wide", "abbreviated"):
            for context in ("format", "stand-alone"):
                months |= {folded(name): number for number, name in locale.months[context][width].items()}
                weekdays |= {folded(name) for name in locale.days[context][width].values()}
    return months, weekdays
