"""Taking over the mail and the background jobs of processes that have died."""

import logging
import threading
import time

from webapp import clock, settings
from webapp.db import db
from webapp.delivery import heartbeats, recovery
from webapp.delivery.heartbeats import Liveness
from webapp.jobs import background

log = logging.getLogger(__name__)


def from_the_dead() -> int:
    """Gives how many mails it settled. Processes that have only just fallen silent are noted for a later call."""
    everyone = heartbeats.everyone()
    if any(process.liveness == Liveness.SILENT for process in everyone):
        heartbeats.note_missing()
    recovered = recovery.recover(everyone, settings.site(), clock.now())
    background.release(dead := {process.name for process in everyone if process.liveness == Liveness.DEAD})
    if dead:
        heartbeats.forget(dead - _holders())
    if recovered:
        log.warning("Mail that a stopped worker held has been recovered: %s", recovered)
    return recovered


def wait_for_the_silent(stopping: threading.Event) -> None:
    """For a process that runs once, and so has no later call. It waits only for those that hold work."""
    deadline = time.monotonic() + heartbeats.TIME_TO_REPORT.total_seconds() + 1
    while time.monotonic() < deadline and not stopping.is_set():
        unknown = {one.name for one in heartbeats.everyone() if one.liveness in (Liveness.SILENT, Liveness.MISSING)}
        if not (unknown and unknown & _holders()):
            break
        heartbeats.note_missing()
        stopping.wait(0.5)
    db.session.rollback()


def _holders() -> set[str | None]:
    return {*recovery.oldest_claims(), *(job.held_by for job in background.in_progress())}
