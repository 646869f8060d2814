"""Telling a server that other workers have filled from one that is at fault."""

import time
from collections import deque
from collections.abc import Iterable
from datetime import datetime

from flask import Flask
from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from webapp import clock
from webapp.db import db
from webapp.outbox.models import Attempt, Outcome
from webapp.outbox.sending import leases
from webapp.transports.base import Cause, Result

WAIT_SECONDS = 3.0


class Crowding:
    def __init__(self, app: Flask) -> None:
        self._app = app
        self._own: deque[str] = deque(maxlen=100)  # A lease is released a moment after its connection has ended.
        self._last: tuple[float, datetime] | None = None  # When we last stood back.

    def note_own(self, new_leases: Iterable[str]) -> None:
        self._own.extend(new_leases)

    def explains(self, refusal: Result) -> bool:
        """Other workers have connections. That is believed once, and then only while their mail is being accepted."""
        if refusal.cause not in (Cause.UNREACHABLE, Cause.THROTTLED):
            return False
        timer, now, since = time.monotonic(), clock.now(), None
        if self._last and timer - self._last[0] < WAIT_SECONDS:
            return True
        # Counted to when connecting began, or a server that lets it time out would be excused anew each time.
        if self._last and timer - refusal.seconds - self._last[0] < 3 * WAIT_SECONDS:
            since = self._last[1]
        try:
            with self._app.app_context():
                crowded = leases.others_hold_any(list(self._own), now) and (not since or _accepted_since(since))
        except SQLAlchemyError:
            return False
        self._last = (timer, now) if crowded else None
        return crowded


def _accepted_since(moment: datetime) -> bool:
    accepted = select(Attempt.id).where(Attempt.at > moment, Attempt.outcome == Outcome.SENT)
    return db.session.scalar(accepted.limit(1)) is not None
