"""One thread that commits the marks and results of all connections, in groups."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from flask import Flask
from sqlalchemy.exc import InterfaceError, OperationalError, TimeoutError

from webapp import clock
from webapp.db import db
from webapp.mail.delivery import Result, Verdict
from webapp.outbox import entries, leases
from webapp.outbox.kinds import Stop
from webapp.outbox.parcels import Ending, Parcel

log = logging.getLogger(__name__)
_PASSING = (OperationalError, InterfaceError, TimeoutError)


@dataclass
class _Group:
    marks: list[Parcel] = field(default_factory=list)
    endings: list[Ending] = field(default_factory=list)
    writes: list[Callable[[], None]] = field(default_factory=list)
    flushed: list[threading.Event] = field(default_factory=list)


class Ledger:
    """Keeps order: a connection's result is committed no later than its next mark, which bounds a crash's doubt."""

    def __init__(self, app: Flask, leases_held: Callable[[], list[str]]) -> None:
        self._app = app
        self._leases_held = leases_held
        self._inbox: deque[Parcel | Ending | threading.Event | Callable[[], None]] = deque()
        self._wake = threading.Event()
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="ledger", daemon=True)
        self._thread.start()

    def submit(self, item: Parcel | Ending | threading.Event | Callable[[], None]) -> None:
        """A parcel to mark as handed over, an ending to record, or any other write."""
        self._inbox.append(item)
        self._wake.set()

    def flush(self, seconds: float | None = None) -> bool:
        done = threading.Event()
        self.submit(done)
        return done.wait(seconds)

    def close(self, seconds: float) -> None:
        self.flush(seconds)
        self._closed = True
        self._wake.set()
        self._thread.join(1)

    def _run(self) -> None:
        renewed = time.monotonic()
        with self._app.app_context():
            while not self._closed:
                self._wake.wait(leases.RENEW_SECONDS / 2)
                self._wake.clear()
                group = self._gather()
                if time.monotonic() - renewed >= leases.RENEW_SECONDS and (held := self._leases_held()):
                    group.writes.append(lambda: leases.renew(held, clock.now()))
                    renewed = time.monotonic()
                self._commit_until_done(group)

    def _gather(self) -> _Group:
        group = _Group()
        for _ in range(len(self._inbox)):
            match item := self._inbox.popleft():
                case Parcel():
                    group.marks.append(item)
                case Ending():
                    group.endings.append(item)
                case threading.Event():
                    group.flushed.append(item)
                case _:
                    group.writes.append(item)
        return group

    def _commit_until_done(self, group: _Group) -> None:
        """Results are held in memory for as long as the database is away: they are the only proof of what went."""
        while not self._closed:
            try:
                return _tell(group, *_commit(group))
            except _PASSING as error:
                log.warning("The database did not take %d results; trying again: %s", len(group.endings), error)
                db.session.remove()
                time.sleep(0.5)
            except Exception:
                log.exception("Results could not be recorded; recovery will settle their mail")
                db.session.remove()
                return _tell(group, set(), set())
        return _tell(group, set(), set())


def _commit(group: _Group) -> tuple[set[int], set[int]]:
    if not (group.marks or group.endings or group.writes):
        return set(), set()
    now = clock.now()
    marked = entries.mark_handed_over(group.marks, now)
    ended = entries.record(group.endings, now)
    for write in group.writes:
        write()
    db.session.commit()
    return marked, ended


def _tell(group: _Group, marked: set[int], ended: set[int]) -> None:
    for parcel in group.marks:
        parcel.marked = parcel.mail.id in marked
        parcel.answered.set()
    for ending in group.endings:
        ending.parcel.tally.closed(counted_as(ending) if ending.parcel.mail.id in ended else None)
    for done in group.flushed:
        done.set()


def counted_as(ending: Ending) -> str | None:
    """The run's counter for this ending. BCC copies count for nothing."""
    if ending.parcel.mail.copy_of_id:
        return None
    match ending.how:
        case Result(verdict=verdict):
            return "sent" if verdict == Verdict.ACCEPTED else "failed"
        case Stop(status=status):
            return str(status)
    return "handed back"
