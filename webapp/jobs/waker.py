"""Watches SQL for work that no job stands for: mail whose time has come, and whatever Redis has dropped."""

import time
from collections.abc import Sequence
from datetime import datetime, timedelta

from redis import RedisError
from sqlalchemy import select

from webapp import clock, settings
from webapp.db import db
from webapp.jobs import background, queues, run_log, runs, work
from webapp.jobs.models import the_task
from webapp.outbox import claims, gate, recovery
from webapp.outbox.models import Notification, Priority
from webapp.settings import Site

_CAPPED_SECONDS = 30  # While the batch is a cap, due mail may have to stay due, so runs are woken no more often.
_AFTER_ERROR = timedelta(seconds=10)  # A run that keeps raising must not fill the log.


class Waker:
    def __init__(self) -> None:
        self._woke_run_at = -float(_CAPPED_SECONDS)
        self._stood_in_at: datetime | None = None

    def stand_in_for_schedule(self) -> None:
        """With Redis away, recovery, case reminders and retention must still have their turn in each interval."""
        last, now = run_log.latest(runs.SCHEDULE), clock.now()
        turns = filter(None, (last.started_at if last else None, self._stood_in_at))
        if settings.current().profile == "automatic" and all(now - at >= the_task().interval for at in turns):
            self._stood_in_at = now
            work.run(runs.SCHEDULE)

    def wake_chores(self) -> None:
        if background.next_due(clock.now()) and not _has_jobs(queues.CHORES) and not background.wake():
            work.chore()

    def wake_sending(self, *, idle: bool) -> None:
        """With Redis away, the work is done here, so that mail still leaves."""
        site, now = settings.site(), clock.now()
        paused = gate.pause_state()
        waiting = _due_ids(site, now, (Priority.IMMEDIATE, Priority.FAN_OUT), queues.IDS_IN_A_JOB) if idle else []
        timed = site.settings.profile == "automatic" and _run_is_due(site, now)
        if not (waiting or timed or paused) or not _may_send(site, now) or _has_jobs(queues.IMMEDIATE):
            return
        if timed and self._may_wake_run(site, now):
            if not queues.enqueue(queues.IMMEDIATE, queues.RUN, [runs.WOKEN]):
                work.run(runs.WOKEN)
        elif (waiting or paused) and not _has_jobs(queues.BULK):  # noqa: SIM102
            if not queues.enqueue(queues.BULK, queues.SEND, [waiting]):
                work.send(waiting)

    def _may_wake_run(self, site: Site, now: datetime) -> bool:
        if (last := run_log.latest()) and last.error and now - last.started_at < _AFTER_ERROR:
            return False
        if not site.settings.continue_full_batches and time.monotonic() - self._woke_run_at < _CAPPED_SECONDS:
            return False
        self._woke_run_at = time.monotonic()
        return True


def _run_is_due(site: Site, now: datetime) -> bool:
    return bool(_due_ids(site, now, (Priority.RETRY, Priority.SCHEDULED), 1)) or recovery.is_needed(site, now)


def _due_ids(site: Site, now: datetime, priorities: Sequence[Priority], most: int) -> list[int]:
    query = select(Notification.id).where(claims.is_due(site, now, priorities))
    return list(db.session.scalars(query.order_by(Notification.priority, Notification.next_attempt_at).limit(most)))


def _may_send(site: Site, now: datetime) -> bool:
    paused = gate.pause_state()
    if gate.missing(site) or (paused and not (paused.probe_at and paused.probe_at <= now)):
        return False
    return gate.allowance(site, now) > 0


def _has_jobs(name: str) -> bool:
    try:
        return queues.queue(name).count > 0
    except RedisError:
        return False
