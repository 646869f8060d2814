"""A moment in a form: a date, a time, and, in the hour that a clock change repeats, which of the two is meant."""

from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from wtforms import SelectChoice, SelectField, StringField
from wtforms.widgets import DateInput, TimeInput

from webapp.errors import UserError
from webapp.events import times


class DayField(StringField):
    widget = DateInput()


class ClockField(StringField):
    widget = TimeInput()


class OffsetField(SelectField):
    """Shown only when it has choices."""

    def __init__(self, **options: Any) -> None:
        super().__init__("Which of the two?", validate_choice=False, **options)

    def offer(self, day: str | None, clock: str | None, zone: str) -> None:
        twins = _twins(f"{day}T{clock}", zone)
        labels = ("The first, before the clocks go back", "The second, after the clocks go back")
        offered = [
            SelectChoice(_offset(twin), f"{label} ({twin:%Z})") for twin, label in zip(twins, labels, strict=False)
        ]
        self.choices = [SelectChoice("", "Choose…"), *offered] if offered else []


def parts(name: str, moment: datetime, zone: str) -> dict[str, str]:
    there = moment.astimezone(ZoneInfo(zone))
    day, clock = there.date().isoformat(), f"{there:%H:%M}"
    offset = _offset(there) if _twins(f"{day}T{clock}", zone) else ""
    return {f"{name}_date": day, f"{name}_time": clock, f"{name}_offset": offset}


def joined(name: str, day: str | None, clock: str | None, offset: str | None, zone: str) -> str | None:
    """As a record takes it."""
    if clock and not day:
        raise UserError("a time needs a date", field=f"{name}_date")
    if not clock:
        return day or None
    local = f"{day}T{clock}"
    if not (twins := _twins(local, zone)):
        return local
    if offset not in [_offset(twin) for twin in twins]:
        problem = f"{clock} happens twice that night in {zone}, as the clocks go back; choose which you mean"
        raise UserError(problem, field=f"{name}_offset")
    return f"{local}{offset}"


def _twins(local: str, zone: str) -> list[datetime]:
    """Both readings of a time that happens twice. The record refuses text that is no time at all."""
    try:
        moment = times.parse(local)
    except ValueError:
        return []
    if not isinstance(moment, datetime) or moment.tzinfo:
        return []
    first, second = (moment.replace(tzinfo=ZoneInfo(zone), fold=fold) for fold in (0, 1))
    return [first, second] if first.timestamp() < second.timestamp() else []


def _offset(moment: datetime) -> str:
    return moment.isoformat(timespec="minutes")[16:]
