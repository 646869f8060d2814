"""Due and overdue reminders.

Each case says when it next needs looking at, so a run reads only those that do, the longest waiting first.
"""

from collections.abc import Callable, Collection
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, or_, select, update

from webapp import settings
from webapp.cases import rules, statuses, trail
from webapp.cases.models import Case, Entry
from webapp.cases.recipients import Deciding
from webapp.cases.trail import Happening
from webapp.db import db, lock_row
from webapp.db.bulk import among, chunks, update_many
from webapp.outbox import drafts
from webapp.outbox.kinds import Stop
from webapp.outbox.models import Notification, Priority
from webapp.settings import Settings
from webapp.settings.store import SettingsRow

ACTOR = "the scheduled task"
# As `look_at`: as soon as it is due soon. No date is worked out, so a change of the due window touches no case.
WHEN_DUE_SOON = datetime(1970, 1, 1, tzinfo=UTC)
Latest = dict[tuple[int, str, str], Entry]


class Condition(NamedTuple):
    code: str
    met: str
    unmet: str
    holds: Callable[[Case], bool]


CONDITIONS = (
    Condition("case closed", "The case is outstanding.", "The case is closed.", lambda case: case.outstanding),
    Condition("no due date", "The case has a due date.", "The case has no due date.", lambda case: bool(case.due)),
)


def watched_date(case: Case) -> date | None:
    """The due date, if the case is one to remind of."""
    return case.due if all(condition.holds(case) for condition in CONDITIONS) else None


def kind_on(today: date, due: date, chosen: Settings) -> str | None:
    """The reminder that this day calls for. None: it is too early."""
    if due > statuses.last_due_soon(today, chosen):
        return None
    return rules.DUE if due >= today else rules.OVERDUE


def plan(chosen: Settings, now: datetime) -> bool:
    """Look at one run's worth of cases, and commit. True if more are waiting."""
    if not chosen.case_reminders or not _waiting(chosen, now, 1):
        return False
    lock_row(SettingsRow)  # Takes its turn among changes, so that it overwrites no newer `look_at`.
    db.session.expire_all()
    chosen = settings.current()
    ids = _waiting(chosen, now, chosen.case_scan_size + 1) if chosen.case_reminders else []
    for chunk in chunks(ids[: chosen.case_scan_size]):
        _remind(chunk, chosen, now)
    db.session.commit()
    return len(ids) > chosen.case_scan_size


def watch(case: Case) -> None:
    """After a change of its status, due date or staff."""
    case.look_at = WHEN_DUE_SOON if watched_date(case) else None


def look_again(now: datetime, *conditions: ColumnElement[bool]) -> None:
    """After a change of users or settings. Cases that are waiting already keep their place."""
    resting = (Case.outstanding, Case.due.is_not(None), or_(Case.look_at.is_(None), Case.look_at > now))
    statement = update(Case).where(*resting, *conditions).values(look_at=now)
    db.session.execute(statement, execution_options={"synchronize_session": False})


def withdraw_all() -> None:
    pending = select(Notification.id).where(Notification.next_attempt_at.is_not(None))
    ids = db.session.scalars(pending.where(Notification.kind.in_(rules.REMINDERS), Notification.copy_of_id.is_(None)))
    drafts.withdraw(ids.all(), Stop("Case reminders were switched off.", cause=rules.Untold.SWITCHED_OFF))


def latest_entries(case_ids: Collection[int]) -> Latest:
    """By case, kind and due date."""
    query = select(Entry).where(among(Entry.case_id, case_ids), Entry.kind.in_(rules.REMINDERS)).order_by(Entry.id)
    entries = db.session.scalars(query).all() if case_ids else []
    return {(entry.case_id, entry.kind, entry.detail["due"]): entry for entry in entries}


def _waiting(chosen: Settings, now: datetime, most: int) -> list[int]:
    soon = statuses.last_due_soon(statuses.day_of(now, chosen), chosen)
    fresh = select(Case.id).where(Case.look_at == WHEN_DUE_SOON, Case.due <= soon).order_by(Case.due)
    again = select(Case.id).where(Case.look_at > WHEN_DUE_SOON, Case.look_at <= now).order_by(Case.look_at)
    first, second = (list(db.session.scalars(query.limit(most))) for query in (fresh, again))
    # They take turns, so that neither queue can starve the other.
    return [some[place] for place in range(most) for some in (first, second) if place < len(some)][:most]


def _remind(ids: list[int], chosen: Settings, now: datetime) -> None:
    deciding, latest, today = Deciding(chosen), latest_entries(ids), statuses.day_of(now, chosen)
    happenings, next_looks = [], []
    for case in db.session.scalars(select(Case).where(among(Case.id, ids)).order_by(Case.id)):
        if not (due := watched_date(case)):
            look_at = None
        elif not (kind := kind_on(today, due, chosen)):
            look_at = WHEN_DUE_SOON
        else:
            happening, next_day = _reminder(case, kind, due, latest, today, chosen)
            happenings.append(happening.decide(deciding))
            look_at = statuses.start_of(next_day, chosen) if next_day else None
        next_looks.append({"id": case.id, "look_at": look_at})
    drafts.add(trail.write(happenings, ACTOR, None, now), Priority.FAN_OUT)
    update_many(Case, next_looks)


def _reminder(
    case: Case, kind: str, due: date, latest: Latest, today: date, chosen: Settings
) -> tuple[Happening, date | None]:
    """Today's reminder and the day of the next. One that has an entry keeps it, so its recipients' hashes repeat."""
    entry = latest.get((case.id, kind, due.isoformat()))
    next_day: date | None = due + timedelta(days=1)
    if kind == rules.OVERDUE:
        repeat = timedelta(days=chosen.case_overdue_repeat_days)
        if entry and repeat and statuses.day_of(entry.at, chosen) + repeat <= today:
            entry = None
        next_day = (statuses.day_of(entry.at, chosen) if entry else today) + repeat if repeat else None
    happening = Happening(kind, case, detail={"due": due.isoformat()}, entry_id=entry.id if entry else None)
    happening.expires_at = statuses.overdue_from(due, chosen) if kind == rules.DUE else None
    return happening, next_day
