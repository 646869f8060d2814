"""Work that stands still, told from work that is only slow, large or waiting for its time.

Old work counts only if nothing has moved meanwhile. A time span says how long it has stood.
"""

import time
from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, func, select

from webapp.audit import AuditEntry
from webapp.db import db
from webapp.delivery.heartbeats import Liveness, Process
from webapp.delivery.routing import Routing
from webapp.jobs import background
from webapp.outbox import due
from webapp.outbox.models import FINISHED, Attempt, Notification, Priority, Status
from webapp.settings import Site

PATIENCE = timedelta(minutes=3)
_LONG_PATIENCE = timedelta(minutes=10)  # For an import, which may also have to wait for the day's purge.
_TAKEN_OVER_WITHIN = timedelta(seconds=90)  # It is promised within 60 s of the holder's last report.
_MOST_READ = 200  # So that an idle account is not looked for in all of another's backlog.
_SECOND_LOOK_SECONDS = 0.03
_MAY_FREE_WORK = ("settings changed", "sender changed", "sending resumed", "task interval changed")
_N, _A = Notification.__table__.c, Attempt.__table__.c
_HELD = _N.status == Status.PROCESSING


class Stalls:
    """As they are at one moment."""

    def __init__(self, site: Site, now: datetime, everyone: Sequence[Process]) -> None:
        self._site, self._now = site, now
        self._by_name: dict[str | None, Process] = {process.name: process for process in everyone}
        alive = [process for process in everyone if process.liveness == Liveness.ALIVE]
        self._has_worker = any(process.is_worker for process in alive)
        # Stored times are by their writer's clock. Going by the one that is furthest behind, nothing looks too old.
        self._slowest_clock = min([now, *(_time_of(process) for process in alive)])
        self._since = self._slowest_clock - PATIENCE
        moved_at = func.max(func.coalesce(_N.handed_over_at, _N.claimed_at))
        held = select(_N.held_by, func.min(_N.claimed_at).label("claimed_at"), moved_at.label("moved_at"))
        self._mail = db.session.execute(held.where(_HELD, _N.claimed_at.is_not(None)).group_by(_N.held_by)).all()
        self._jobs = background.in_progress()

    def abandoned_mail(self) -> timedelta | None:
        return _longest(*(self._abandoned(held.held_by, held.moved_at) for held in self._mail))

    def abandoned_job(self) -> timedelta | None:
        return _longest(*(self._abandoned(job.held_by, job.taken_at) for job in self._jobs))

    def held_mail(self) -> timedelta | None:
        """In a living process that has claimed, handed over and finished none, or has kept some for far too long."""
        found, limit = [], timedelta(minutes=self._site.settings.monitor_minutes)
        for held in self._mail:
            if own_now := self._time_if_alive(held.held_by):
                its_claims = select(_N.claim).where(_HELD, _N.held_by == held.held_by)
                if own_now - held.moved_at > PATIENCE and not _attempted(own_now - PATIENCE, _A.claim.in_(its_claims)):
                    found.append(own_now - held.moved_at)
                elif own_now - held.claimed_at > max(limit, PATIENCE):
                    found.append(own_now - held.claimed_at)
        return _longest(*found)

    def due_mail(self) -> timedelta | None:
        """That a living worker does not take, although no pause, limit or switch holds it."""
        if not (self._has_worker and due.oldest_due(self._since)) or self._was_just_freed() or self._mail_was_stopped():
            return None
        # As of then, so it finds mail that has been due ever since, and a limit that was reached at any time since.
        routing, found = Routing(self._site, self._since), []
        for account in routing.accounts.keys() - routing.pauses.keys():
            at_once = _oldest_due(routing, account, due.AT_ONCE)
            timed = _oldest_due(routing, account, due.TIMED) if routing.runs_come else None
            if not (oldest := min(filter(None, (at_once, timed)), default=None)):
                continue
            # Each of the two has its own thread, so one can stop alone. But one may also be waiting behind the other.
            its_kind = [] if at_once and timed else [_A.trigger != ("schedule" if at_once else "immediate")]
            moves = _attempted(self._since, _A.account == account, *its_kind)
            if not (moves or any(limit.is_reached for limit in routing.limits(account))):
                found.append(self._slowest_clock - oldest)
        return _longest(*found)

    def run_is_missed(self, expected_by: datetime) -> bool:
        """A run is logged only once its mail has ended, so one that is still sending has not missed its time."""
        is_late = expected_by < self._slowest_clock and not self._was_just_freed()
        return is_late and not _attempted(self._since, _A.trigger == "schedule")

    def jobs(self) -> timedelta | None:
        """One that a living process does not finish, or that a living worker does not begin."""
        found = []
        for long, patience in ((False, PATIENCE), (True, _LONG_PATIENCE)):
            taken = [job for job in self._jobs if job.is_long == long]
            spans = [now - job.taken_at for job in taken if (now := self._time_if_alive(job.held_by))]
            found += [span for span in spans if span > patience]
            if self._has_worker and not taken and (due_at := _untaken_job(self._slowest_clock - patience, long)):
                found.append(self._slowest_clock - due_at)
        return _longest(*found)

    def _abandoned(self, holder: str | None, moved_at: datetime) -> timedelta | None:
        if process := self._by_name.get(holder):
            return process.silent_for if process.silent_for > _TAKEN_OVER_WITHIN else None
        return self._now - moved_at if moved_at < self._since else None

    def _time_if_alive(self, holder: str | None) -> datetime | None:
        process = self._by_name.get(holder)
        return _time_of(process) if process and process.liveness == Liveness.ALIVE else None

    def _was_just_freed(self) -> bool:
        """Work that a switch or a pause held until a moment ago is old, but has had no time to move."""
        recent = select(AuditEntry.id).where(AuditEntry.action.in_(_MAY_FREE_WORK), AuditEntry.at > self._since)
        return db.session.scalar(recent.limit(1)) is not None

    def _mail_was_stopped(self) -> bool:
        """A backlog that the check before sending cancels or skips moves too, with no attempt."""
        stopped = (FINISHED, _N.status.in_([Status.CANCELLED, Status.SKIPPED]), _N.finished_at > self._since)
        return db.session.scalar(select(_N.finished_at).where(*stopped, _N.due_at <= self._since).limit(1)) is not None


def _time_of(process: Process) -> datetime:
    return process.own_time + process.silent_for


def _longest(*spans: timedelta | None) -> timedelta | None:
    return max(filter(None, spans), default=None)


def _attempted(since: datetime, *conditions: ColumnElement[bool]) -> bool:
    query = select(_A.id).where(_A.at > since, *conditions).order_by(_A.at.desc())
    return db.session.scalar(query.limit(1)) is not None


def _oldest_due(routing: Routing, account: str, priorities: Sequence[Priority]) -> datetime | None:
    if (its_mail := routing.mail_for(account)) is None:
        return None
    first = select(_N.id).where(due.is_due(routing.site, routing.now, priorities)).correlate(None)
    first = first.order_by(_N.priority, _N.next_attempt_at).limit(_MOST_READ)
    oldest: datetime | None = db.session.scalar(select(func.min(_N.next_attempt_at)).where(_N.id.in_(first), its_mail))
    return oldest


def _untaken_job(due_by: datetime, long: bool) -> datetime | None:
    """A worker that is going through many jobs holds none for a moment between two, so this looks twice."""
    if not (waiting := background.first_waiting(due_by, long=long)):
        return None
    time.sleep(_SECOND_LOOK_SECONDS)
    due_at: datetime = waiting.due_at
    return due_at if background.first_waiting(due_by, long=long) == waiting else None
