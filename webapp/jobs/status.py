"""What is true of the task right now."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from redis import RedisError
from sqlalchemy import select

from webapp import clock, config, settings
from webapp.db import db
from webapp.delivery.heartbeats import live_workers
from webapp.jobs import queues, run_log, runs, schedule
from webapp.jobs.models import Run, the_task
from webapp.outbox import due, pauses, replies
from webapp.outbox.models import Attempt, Notification, Outcome
from webapp.settings import Settings
from webapp.transports.accounts import DEFAULT
from webapp.words import plural

_GRACE = timedelta(minutes=2)
_FAILURES_IN_A_ROW = 5


class State(NamedTuple):
    code: str  # active, off, never_run, overdue, no_worker, no_redis or failing
    label: str
    detail: str


@dataclass(frozen=True)
class TaskStatus:
    states: list[State]  # All that are true, the gravest first.
    parts_off: list[str]
    interval_minutes: int
    workers: int
    last_run: Run | None
    next_run_at: datetime | None
    firings: dict[runs.Part, datetime]
    pending: int
    oldest_due_at: datetime | None

    @property
    def state(self) -> State:
        return self.states[0]


def missing_worker(now: datetime) -> State | None:
    """Set unless a worker is alive or `postbook tick` does its job."""
    if live_workers():
        return None
    ticked = run_log.latest(runs.COMMAND)
    return None if ticked and ticked.started_at > now - the_task().interval - _GRACE else _NO_WORKER


def task_status() -> TaskStatus:
    now, chosen, task = clock.now(), settings.current(), the_task()
    firings, redis_trouble = _firings()
    workers, last = live_workers(), run_log.latest()
    late = now - task.interval - _GRACE
    found = [
        redis_trouble,
        _off(chosen),
        missing_worker(now),
        _failing(now),
        State("failing", "Last run failed", last.error) if last and last.error else None,
        None if chosen.profile == "manual" else _behind(last, late),
    ]
    how = f"Every {plural(task.interval_minutes, 'minute')}." if workers else "It is being run by postbook tick."
    return TaskStatus(
        states=[state for state in found if state] or [State("active", "Active", how)],
        parts_off=_parts_off(chosen),
        interval_minutes=task.interval_minutes,
        workers=workers,
        last_run=last,
        next_run_at=min(firings.values(), default=None),
        firings=firings,
        pending=max(0, due.count_pending() - due.count_copies(chosen)),
        oldest_due_at=due.oldest_due(now),
    )


_NO_WORKER = State("no_worker", "No worker", "No worker is running, so no mail leaves. Start one: postbook worker.")


def _firings() -> tuple[dict[runs.Part, datetime], State | None]:
    try:
        return schedule.next_firings() if queues.is_available() else {}, None
    except RedisError as error:
        return {}, State("no_redis", "Redis unreachable", f"Running workers go on without it. Check REDIS_URL. {error}")


def _parts_off(chosen: Settings) -> list[str]:
    switches = {"Event reminders": chosen.event_reminders, "Case reminders": chosen.case_reminders}
    return [name for name, on in switches.items() if not on]


def _off(chosen: Settings) -> State | None:
    if chosen.profile == "manual":
        return State("off", "Switched off", "The operating profile is manual. Immediate mail and Run now still work.")
    if not (chosen.event_reminders or chosen.case_reminders):
        return State("off", "Switched off", "Event reminders and case reminders are off. Retries and retention go on.")
    return None


def _behind(last: Run | None, late: datetime) -> State | None:
    if last is None:
        return State("never_run", "Never run", "The task has not run yet.")
    if last.started_at < late:
        return State("overdue", "Overdue", "The task has missed its time. Check the worker's log.")
    return None


def _failing(now: datetime) -> State | None:
    for account, paused in pauses.current().items():
        if account in config.current().mail_accounts:
            which = "" if account == DEFAULT else f" by the account {account}"
            return State("failing", "Mail failing", f"Sending{which} is paused ({paused.cause}): {paused.detail}")
    query = select(Attempt.outcome, Attempt.detail, Attempt.cause, Notification.id, Notification.permission)
    query = query.join_from(Attempt, Notification).where(Attempt.at > now - timedelta(days=1))
    recent = db.session.execute(query.order_by(Attempt.at.desc()).limit(_FAILURES_IN_A_ROW)).all()
    if len(recent) == _FAILURES_IN_A_ROW and all(attempt.outcome != Outcome.SENT for attempt in recent):
        last = replies.for_anyone(*recent[0][1:])
        return State("failing", "Mail failing", f"The last {len(recent)} attempts failed: {last}")
    return None
