"""One run of the managed task."""

import logging
import math
import time
from datetime import datetime, timedelta
from enum import StrEnum
from functools import partial

from sqlalchemy import or_, update

from webapp import clock, settings
from webapp.cases import reminders as case_reminders
from webapp.db import db
from webapp.events import revisions, told
from webapp.jobs import run_log, window
from webapp.jobs.models import Run, Task, the_task
from webapp.outbox import claims, recovery, retention, search_index
from webapp.outbox.models import Priority
from webapp.outbox.sending.courier import Courier
from webapp.outbox.sending.parcels import Tally
from webapp.settings import Site

log = logging.getLogger(__name__)
SCHEDULE, WOKEN, FOLLOW_ON, COMMAND = "schedule", "woken for due mail", "after a full batch", "postbook tick"
_LOOK_SECONDS = 1.0
_RUNS_TOGETHER = 10  # They share their queries, which cost about the same for one batch as for five.
_BY_ITSELF = (SCHEDULE, WOKEN, FOLLOW_ON)


class Part(StrEnum):
    """The task's three periodic jobs."""

    REMINDERS = "reminders"
    RETRIES = "retries"
    RETENTION = "retention"


SENDING = (Part.REMINDERS, Part.RETRIES)
_TAKES = {
    Part.REMINDERS: (Priority.IMMEDIATE, Priority.FAN_OUT, Priority.SCHEDULED),
    Part.RETRIES: (Priority.RETRY,),
    Part.RETENTION: (),
}


class Running:
    """A run that has begun, or several in a row. Each is logged when the last of its mail has ended."""

    def __init__(self, courier: Courier, trigger: str, parts: tuple[Part, ...] = tuple(Part), runs: int = 1) -> None:
        self._courier, self._trigger, self._parts = courier, trigger, parts
        self._started_at, self._timer = clock.now(), time.monotonic()
        self._firing: int | None = None
        self._error: str | None = None
        self._recovered = self._purged = self._waiting = 0
        self._looked_at, self._more_cases = self._timer, False
        self._known_waiting: int | None = None  # From the run before, if that has only just looked around.
        self.tallies = [Tally(None if trigger in (*_BY_ITSELF, COMMAND) else trigger) for _ in range(runs)]
        self.copies_waiting = 0  # BCC copies are in none of the log's numbers.
        self.filled = False  # There is more to do than one run takes.

    def next(self) -> "Running":
        """The runs that follow this full one. Batches go many times a second, and need not each look around anew."""
        following = Running(self._courier, FOLLOW_ON, SENDING, _RUNS_TOGETHER)
        if self._parts == SENDING and not self._more_cases and time.monotonic() - self._looked_at < _LOOK_SECONDS:
            following._looked_at, following._known_waiting = self._looked_at, self._waiting
        return following

    def perform(self, *, until: float = math.inf, chained: bool = False) -> "Running":
        """`chained`: another run follows at once if this one fills its batch."""
        try:
            self._perform(settings.site(), until, chained)
        except Exception as error:
            db.session.rollback()
            self._error = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            raise
        finally:
            for number, tally in enumerate(self.tallies):
                if tally.taken or not number:
                    self._courier.afterwards(tally, partial(self._log, number))
        return self

    def as_run(self, number: int = 0) -> Run:
        tally, *later = self.tallies[number:]
        counts, taken_later = tally.counts, sum(each.taken for each in later)
        ended = {name: counts[name] for name in ("sent", "failed", "cancelled", "skipped")}
        began = tally.began if number and tally.began else self._timer
        return Run(
            started_at=self._started_at + timedelta(seconds=began - self._timer),
            trigger=self._trigger,
            firing=self._firing,
            duration_ms=round((time.monotonic() - began) * 1000),
            due=sum(ended.values()),
            recovered=0 if number else self._recovered,
            purged=self._purged,
            waiting=self._waiting + taken_later + counts["handed back"],
            error=None if taken_later else self._error,
            **ended,
        )

    def _perform(self, site: Site, until: float, chained: bool) -> None:
        now = self._started_at
        if self._trigger == SCHEDULE:
            self._firing = int(now.timestamp()) // (seconds := the_task().interval_minutes * 60) * seconds
        if Part.RETRIES in self._parts and self._known_waiting is None:
            self._recovered = recovery.recover(site, now)
        if Part.REMINDERS in self._parts and self._known_waiting is None:
            self.filled = self._more_cases = case_reminders.plan(site.settings, now)
        if priorities := [priority for part in self._parts for priority in _TAKES[part]]:
            self._take_batch(site, sorted(priorities), until, chained)
        # A chain leaves this for its end: most of that mail is about to be claimed anyway.
        if Part.REMINDERS in self._parts and not (chained and self.filled):
            show_due_as_queued()
        if Part.RETENTION in self._parts:
            self._purged = _apply_retention(site, now, self._courier)
            search_index.catch_up(lambda: not (self.filled or self._courier.stopping.is_set()))
        self._count_waiting(site)
        db.session.rollback()

    def _count_waiting(self, site: Site) -> None:
        if self.filled and self._known_waiting is not None:
            self._waiting = max(0, self._known_waiting - sum(tally.taken for tally in self.tallies))
            return
        now = clock.now()
        self.copies_waiting = claims.count_copies(site.settings, now)
        self._waiting = max(0, claims.count_due(now) - self.copies_waiting)

    def _take_batch(self, site: Site, priorities: list[Priority], until: float, chained: bool) -> None:
        selection = claims.Selection(priorities, caps=claims.batch_caps(site.settings))
        if site.settings.continue_full_batches or self._trigger not in _BY_ITSELF:
            selection.later_caps = [claims.batch_caps(site.settings) for _ in self.tallies[1:]]
            self._courier.send(selection, *self.tallies, until=until, until_filled=chained)
        else:
            with window.limiting(selection.caps, self._started_at):
                self._courier.send(selection, *self.tallies, until=until)
        self.filled |= selection.filled or time.monotonic() >= until

    def _log(self, number: int) -> None:
        run = self.as_run(number)
        if self._trigger in (WOKEN, FOLLOW_ON) and not (run.due or run.recovered or run.error):
            return
        log.info("Run (%s): %s", run.trigger, run.summary)
        run_log.add(run)


def show_due_as_queued() -> None:
    while claims.queue_due(clock.now()):
        db.session.commit()
    db.session.rollback()


def _apply_retention(site: Site, now: datetime, courier: Courier) -> int:
    run_log.trim()
    purged = 0
    if (before := retention.cutoff(site.settings, now)) and _take_retention_turn(site, now):
        told.keep(before, lambda: not courier.stopping.is_set())
        purged = retention.purge(before, lambda: not courier.stopping.is_set())
        revisions.forget_claims()
    db.session.commit()
    return purged


def _take_retention_turn(site: Site, now: datetime) -> bool:
    the_task()
    checked, period = Task.retention_checked_at, timedelta(hours=site.settings.retention_check_hours)
    turn = update(Task).where(or_(checked.is_(None), checked <= now - period)).values(retention_checked_at=now)
    taken = db.session.execute(turn.returning(Task.id)).first() is not None
    db.session.commit()
    return taken
