"""A worker process: RQ workers, rq-scheduler and the waker, around one set of SMTP connections."""

import logging
import os
import secrets
import socket
import sys
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from importlib import import_module

from flask import Flask
from redis import RedisError
from sqlalchemy import delete
from sqlalchemy.exc import SQLAlchemyError

from webapp import clock
from webapp.db import db
from webapp.db.bulk import upsert
from webapp.jobs import outages, queues, schedule, status, work
from webapp.jobs.models import Heartbeat
from webapp.jobs.rq_worker import WorkerThread
from webapp.jobs.waker import Waker
from webapp.outbox import gate
from webapp.outbox.sending.courier import Courier

log = logging.getLogger(__name__)
_LOOK_SECONDS = 0.25
_SLOW_IMPORTS = (
    "babel.dates",
    "icalendar",
    "webapp.mail.templates.markup",
)  # Commands put these off; a first mail should not wait.
_BEAT_SECONDS = 5


class Worker:
    def __init__(self, app: Flask) -> None:
        self._app = app
        self._name = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(2)}"
        self._courier = app.extensions[work.COURIER] = Courier(app)
        self._stopping = self._courier.stopping
        self._waker = Waker()
        self._sender = WorkerThread(app, (queues.IMMEDIATE, queues.BULK), self._stopping)
        # A purge or an import has a thread of its own, so that sending goes on meanwhile.
        self._keeper = WorkerThread(app, (queues.CHORES, queues.RETENTION), self._stopping)
        self._threads = [
            self._sender,
            self._keeper,
            self._repeating(_BEAT_SECONDS, self._beat, schedule.sync),
            self._repeating(_LOOK_SECONDS, self._fire, self._wake),
        ]

    def start(self) -> None:
        # A connection whose reply has come must not wait the default 5 ms for a thread that is building mail.
        sys.setswitchinterval(0.001)
        self._guarded(self._probe_soon)
        for name in _SLOW_IMPORTS:
            import_module(name)
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """Finish what is on the wire and release the rest, well within a dyno's 30 seconds."""
        self._courier.stop()
        self._join(2)
        self._courier.close()
        self._guarded(self._forget_heartbeat)

    def _join(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _repeating(self, seconds: float, *steps: Callable[[], None]) -> threading.Thread:
        return threading.Thread(target=partial(self._repeat, seconds, steps), name="pulse", daemon=True)

    def _repeat(self, seconds: float, steps: tuple[Callable[[], None], ...]) -> None:
        while not self._stopping.is_set():
            for step in steps:
                self._guarded(step)
            self._stopping.wait(seconds)

    def _guarded(self, step: Callable[[], None]) -> None:
        try:
            with self._app.app_context():
                step()
        except (RedisError, SQLAlchemyError) as error:
            outages.tell(error)
        except Exception:
            log.exception("The worker's %s failed", step.__name__)

    def _probe_soon(self) -> None:
        """A restart is how a wrong SMTP_URL is mended."""
        gate.probe_soon(clock.now())
        db.session.commit()

    def _fire(self) -> None:
        try:
            schedule.fire_due()
        except RedisError as error:
            outages.tell(error)
            self._waker.stand_in_for_schedule()

    def _wake(self) -> None:
        if self._keeper.doing is None:
            self._waker.wake_chores()
        if self._sender.doing not in (queues.RUN, queues.PERIODIC):
            self._waker.wake_sending(idle=self._sender.doing is None)

    def _beat(self) -> None:
        if self._sender.is_alive():
            now = clock.now()
            beat = upsert(Heartbeat).values(worker=self._name, at=now)
            db.session.execute(beat.on_conflict_do_update(index_elements=["worker"], set_={"at": now}))
            db.session.execute(delete(Heartbeat).where(Heartbeat.at < now - timedelta(days=1)))
            db.session.commit()
            self._courier.share_with(status.live_workers(now))

    def _forget_heartbeat(self) -> None:
        db.session.execute(delete(Heartbeat).where(Heartbeat.worker == self._name))
        db.session.commit()
