"""Run now, as a page asks for it."""

import threading
import time
from contextlib import closing

from flask import Flask, current_app
from sqlalchemy import func, select

from webapp import clock, settings
from webapp.db import db
from webapp.jobs import queues, status, tick
from webapp.jobs.models import Run
from webapp.outbox import gate

_WAIT_SECONDS = 5


def run_now(by: str) -> Run | None:
    """The run, if it ends within a few seconds. Otherwise it goes on, and appears in the log when it has ended."""
    last_id = db.session.scalar(select(func.max(Run.id))) or 0
    gate.probe_soon(clock.now())
    db.session.commit()
    if not (status.live_workers(clock.now()) and queues.enqueue(queues.IMMEDIATE, queues.RUN, [by])):
        app = current_app._get_current_object()  # type: ignore[attr-defined]
        threading.Thread(target=_run_here, args=(app, by), name="run-now").start()
    deadline = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < deadline:
        db.session.rollback()
        if run := db.session.scalar(select(Run).where(Run.id > last_id, Run.trigger == by).limit(1)):
            return run
        time.sleep(0.02)
    return None


def _run_here(app: Flask, by: str) -> None:
    with app.app_context(), closing(tick.new_courier()) as courier:
        for _ in tick.ticks(courier, by):
            if not settings.current().continue_full_batches:
                break
