"""A calendar entry's start, end and zone, as an event's."""

from datetime import date, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from icalendar import Component
from icalendar.timezone.windows_to_olson import WINDOWS_TO_OLSON

from webapp import fields
from webapp.errors import UserError
from webapp.imports.kinds.base import Values


def zone_named(name: str) -> str | None:
    return fields.zone_names().get(WINDOWS_TO_OLSON.get(name, name).lower())


def check_zone(given: Any, field: str) -> None:
    """The library reads a time in a zone that it does not know as a time with no zone."""
    if (name := given.params.get("TZID")) and isinstance(given.dt, datetime) and not given.dt.tzinfo:
        raise UserError(f"the time zone {name!r} is unknown, and the file does not define it", field=field)


def span(entry: Component, home_zone: str | None) -> Values:
    start = entry.decoded("DTSTART")
    end = entry.decoded("DTEND") if "DTEND" in entry else start + entry.decoded("DURATION", timedelta())
    if not isinstance(start, datetime):
        last = end - timedelta(days=1)  # A calendar names the day after the last.
        return {"start": start.isoformat(), "end": last.isoformat() if last > start else None}
    named = zone_named(entry["DTSTART"].params.get("TZID", "")) or zone_named(getattr(start.tzinfo, "key", ""))
    zone = named if named not in (None, "UTC", "Etc/UTC") else home_zone
    times = {"start": _written(start, zone), "end": _written(end, zone) if end != start else None}
    return times | ({"timezone": zone} if zone else {})


def _written(moment: date, zone: str | None) -> str:
    """By the wall clock where that is certain. A zone that only the file knows leaves its offset."""
    if not isinstance(moment, datetime) or not moment.tzinfo or not zone:
        return moment.isoformat()
    local = moment.astimezone(ZoneInfo(zone))
    is_certain = local.replace(fold=0).utcoffset() == local.replace(fold=1).utcoffset()
    return (local.replace(tzinfo=None) if is_certain else local).isoformat()
