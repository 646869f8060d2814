"""The way of due mail: claim it, check and build it, and pass it to the connections."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from datetime import datetime
from enum import Enum, auto
from itertools import groupby

from flask import Flask

from webapp import clock, settings
from webapp.db import AnyRow, db, lock_row
from webapp.outbox import claims, gate
from webapp.outbox.claims import Selection
from webapp.outbox.kinds import KINDS
from webapp.outbox.sending import entries, leases
from webapp.outbox.sending.lanes import Lanes
from webapp.outbox.sending.ledger import counted_as
from webapp.outbox.sending.parcels import Tally, pack
from webapp.outbox.sending.probe import probe_connection
from webapp.settings import Site

_PATIENCE_SECONDS = 20.0  # For a free connection, before the mail is left for later.
_SHUTDOWN_SECONDS = 18.0  # A dyno is killed 30 seconds after SIGTERM.
_MOST_HEAVY = 10


class _Step(Enum):
    MORE = auto()
    DONE = auto()
    NO_CONNECTION = auto()
    PROBED = auto()


class Courier:
    """One for each process that sends."""

    def __init__(self, app: Flask) -> None:
        self._lanes = Lanes(app, app.config["POSTBOOK"].smtp_connections)
        self.stopping = threading.Event()

    def send(self, selection: Selection, *tallies: Tally, until: float = math.inf, until_filled: bool = False) -> None:
        """Returns once the mail is with the connections, so that they never run dry. `wait` sees it end.

        There is a tally for each of the selection's runs.
        """
        patience = time.monotonic() + _PATIENCE_SECONDS
        while not self.stopping.is_set() and time.monotonic() < min(until, patience):
            if not (load := self._lanes.tray.wait_for_room(0.5)):
                continue
            step = self._step(selection, load, tallies)
            if step == _Step.DONE or (until_filled and selection.filled):
                return
            if step == _Step.NO_CONNECTION:
                self.stopping.wait(0.05)
                continue
            if step == _Step.PROBED:
                self.wait(*tallies)
            patience = time.monotonic() + _PATIENCE_SECONDS

    def afterwards(self, tally: Tally, write: Callable[[], None]) -> None:
        """Commit this write once all of the tally's mail has ended, without waiting for that."""
        tally.when_done(lambda: self._lanes.marks.pass_on(write))

    def wait(self, *tallies: Tally) -> None:
        while not all(tally.wait(0.2) for tally in tallies) and not self.stopping.is_set():
            pass
        self._lanes.marks.flush(_SHUTDOWN_SECONDS)

    def share_with(self, workers: int) -> None:
        """Say how many workers are alive, this one included."""
        self._lanes.workers = max(1, workers)

    def stop(self) -> None:
        self.stopping.set()
        self._lanes.feed.halt()

    def close(self) -> None:
        self.stop()
        self._lanes.close(_SHUTDOWN_SECONDS)

    def _step(self, selection: Selection, load: int, tallies: Sequence[Tally]) -> _Step:
        self._see_pause()
        try:
            site, now = settings.site(), clock.now()
            paused = gate.pause_state()
            if gate.missing(site) or (paused and not (paused.probe_at and paused.probe_at <= now)):
                return _Step.DONE
            if gate.is_limited(site):
                lock_row(gate.Gate)
            most = min(1 if paused else load, gate.allowance(site, now))
            rows = claims.candidates(selection, most, site, now, probe=bool(paused)) if most else []
            if paused and most and not rows:
                probe_connection(paused, site, now)
            if not rows:
                return _Step.DONE
            bearable = _bearable(rows)
            step = self._take(bearable, selection, tallies, site, now, paused)
            return _Step.DONE if step == _Step.MORE and len(bearable) == len(rows) < most else step
        finally:
            db.session.rollback()

    def _see_pause(self) -> None:
        """After a fault, nothing more is claimed until the pause that it caused can be read."""
        feed = self._lanes.feed
        if feed.halted.is_set() and self._lanes.marks.flush(_PATIENCE_SECONDS) and not self.stopping.is_set():
            feed.halted.clear()

    def _take(
        self,
        rows: Sequence[AnyRow],
        selection: Selection,
        tallies: Sequence[Tally],
        site: Site,
        now: datetime,
        paused: AnyRow | None,
    ) -> _Step:
        """One transaction, so a failure part of the way leaves nothing claimed."""
        open_lanes, more = self._lanes.expect(len(rows))
        new_leases = leases.acquire(more, site.config.smtp_connections, now)
        if not open_lanes and not new_leases:
            return _Step.NO_CONNECTION
        runs = selection.deal(rows)
        mails = claims.claim(runs, site, now)
        parcels, ended = pack(mails, site, lambda mail: tallies[runs[mail.id]], now)
        entries.record(ended, now)
        if paused and parcels and not gate.take_probe(paused, now):
            return _Step.DONE
        db.session.commit()
        for run, taken in groupby(mails, lambda mail: runs[mail.id]):
            tallies[run].opened(list(taken))
        for ending in ended:
            ending.parcel.tally.closed(counted_as(ending))
        for parcel in parcels:
            parcel.is_probe = bool(paused)
        assert site.config.mail_server
        self._lanes.send(parcels, new_leases, site.config.mail_server)
        return _Step.PROBED if paused and parcels else _Step.MORE


def _bearable(rows: Sequence[AnyRow]) -> Sequence[AnyRow]:
    """The first of them, up to as much heavy mail as may be in memory at once."""
    heavy_kinds = {kind.name for kind in KINDS.values() if kind.heavy}
    heavy = [place for place, (_, kind, *_) in enumerate(rows) if kind in heavy_kinds]
    return rows[: heavy[_MOST_HEAVY]] if len(heavy) > _MOST_HEAVY else rows
