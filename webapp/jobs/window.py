"""The batch as a cap for each interval, shared by every run that the task starts by itself."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta

from webapp.db import db, lock_row
from webapp.jobs.models import Task, the_task
from webapp.outbox.claims import Cap

_SLACK = timedelta(seconds=5)  # The schedule may fire a moment early, and must not find the old interval.


@contextmanager
def limiting(caps: Sequence[Cap], now: datetime) -> Iterator[None]:
    """Lower the caps to what this interval has left. All of that is reserved, and what is not used is given back."""
    task = _locked_task()
    if not task.window_at or now - task.window_at >= task.interval - _SLACK or len(task.window_used) != len(caps):
        task.window_at, task.window_used = now, [0] * len(caps)
    began, before = task.window_at, task.window_used
    for cap, used in zip(caps, before, strict=True):
        cap.left = max(0, cap.left - used)
    reserved = [cap.left for cap in caps]
    task.window_used = [used + more for used, more in zip(before, reserved, strict=True)]
    db.session.commit()
    yield
    task = _locked_task()
    if task.window_at == began:
        task.window_used = [used - max(0, cap.left) for used, cap in zip(task.window_used, caps, strict=True)]
        # An interval in which nothing has been taken has not begun.
        task.window_at = began if any(task.window_used) else None
    db.session.commit()


def _locked_task() -> Task:
    the_task()
    lock_row(Task)
    return the_task()
