"""The statuses that Settings lists, and the dates that a case is judged by."""

from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from sqlalchemy import func, select, update

from webapp.cases.models import Case
from webapp.db import db
from webapp.errors import UserError
from webapp.settings import Settings
from webapp.words import plural


def listed(settings: Settings) -> dict[str, str]:
    return {name.casefold(): name for name in (*settings.case_outstanding_statuses, *settings.case_closed_statuses)}


def named(text: str, settings: Settings) -> str:
    known = listed(settings)
    if text.casefold() not in known:
        raise UserError(f"there is no status {text!r}; there are {', '.join(known.values())}", field="status")
    return known[text.casefold()]


def first(settings: Settings) -> str:
    """That of a new case."""
    outstanding = settings.case_outstanding_statuses
    return next((name for name in outstanding if name.casefold() == "open"), outstanding[0])


def follow(old: Settings, new: Settings) -> None:
    """Bring the cases in line with a new list. Refuses one that lacks a status in use."""
    known = listed(new)
    if both := [name for name in new.case_outstanding_statuses if name.casefold() in _folded(new.case_closed_statuses)]:
        raise UserError(f"{both[0]!r} cannot be both outstanding and closed", field="case_closed_statuses")
    in_use = db.session.execute(select(Case.status, func.count()).group_by(Case.status)).all()
    for status, number in in_use:
        if status.casefold() not in known:
            field = "case_closed_statuses" if status in old.case_closed_statuses else "case_outstanding_statuses"
            cases = plural(number, "case has", "cases have")
            raise UserError(f"{status!r} cannot be removed, as {cases} it", field=field)
    for status, _ in in_use:
        name = known[status.casefold()]
        outstanding = name in new.case_outstanding_statuses
        if name != status or outstanding != (status in old.case_outstanding_statuses):
            db.session.execute(update(Case).where(Case.status == status).values(status=name, outstanding=outstanding))


def day_of(moment: datetime, settings: Settings) -> date:
    return moment.astimezone(ZoneInfo(settings.timezone)).date()


def start_of(day: date, settings: Settings, at: time = time.min) -> datetime:
    return datetime.combine(day, at, ZoneInfo(settings.timezone))


def overdue_from(due: date, settings: Settings) -> datetime:
    return start_of(due + timedelta(days=1), settings)


def last_due_soon(today: date, settings: Settings) -> date:
    return today + timedelta(days=settings.case_due_days)


def _folded(names: tuple[str, ...]) -> set[str]:
    return {name.casefold() for name in names}
