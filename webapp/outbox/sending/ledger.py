"""Writes how each mail ended, with its attempt, and keeps this process's connection leases alive."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from flask import Flask
from sqlalchemy.exc import SQLAlchemyError

from webapp import clock
from webapp.db import db
from webapp.outbox.kinds import Stop
from webapp.outbox.sending import entries, leases
from webapp.outbox.sending.parcels import Ending
from webapp.outbox.sending.writer import GroupWriter
from webapp.transports.base import Disposition, Result

_GATHER_SECONDS = 0.05
# An ending to record, an event to set once all before it is committed, or any other write.
Entry = Ending | threading.Event | Callable[[], None]


class Ledger(GroupWriter[Entry]):
    def __init__(self, app: Flask, leases_held: Callable[[], list[str]]) -> None:
        self._leases_held = leases_held
        self._renewed = time.monotonic()
        super().__init__(app, _GATHER_SECONDS)

    def write(self, group: list[Entry]) -> set[int]:
        now, timer = clock.now(), time.monotonic()
        ended = entries.record([item for item in group if isinstance(item, Ending)], now)
        for write in filter(callable, group):
            write()
        renew = timer - self._renewed >= leases.RENEW_SECONDS
        if renew and (held := self._leases_held()):
            leases.renew(held, now)
        db.session.commit()
        self._renewed = timer if renew else self._renewed
        return ended

    def tell(self, group: list[Entry], written: set[int]) -> None:
        for item in group:
            if isinstance(item, Ending):
                item.parcel.tally.closed(counted_as(item) if item.parcel.mail.id in written else None)
            elif isinstance(item, threading.Event):
                item.set()

    def let_go(self) -> None:
        with suppress(SQLAlchemyError):
            db.session.remove()


def counted_as(ending: Ending) -> str | None:
    """The run's counter for this ending. BCC copies count for nothing."""
    if ending.parcel.mail.copy_of_id:
        return None
    match ending.how:
        case Result(disposition=disposition):
            return "sent" if disposition == Disposition.ACCEPTED else "failed"
        case Stop(status=status):
            return str(status)
    return "handed back"
