"""This process's SMTP connections, kept for as long as mail keeps coming.

Each has a thread that opens and closes it. While it carries mail, it runs in the switchboard with the others.
"""

import logging
import math
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

from flask import Flask

from webapp.outbox.sending import crowding, leases
from webapp.outbox.sending.feed import Feed
from webapp.outbox.sending.ledger import Ledger
from webapp.outbox.sending.marks import Marks
from webapp.outbox.sending.parcels import Parcel
from webapp.outbox.sending.tray import Tray
from webapp.transports.base import ConnectFailed, Result
from webapp.transports.smtp.connection import Connection
from webapp.transports.smtp.server import MailServer
from webapp.transports.smtp.switchboard import Switchboard

log = logging.getLogger(__name__)
MOST_LANES = 8  # About what one Python process can keep busy. More load wants more workers.
_IDLE_SECONDS = 1.5  # An idle connection's lease is kept from other workers no longer than this.
_CEILING_SECONDS = 60
_SHARING_SECONDS = 1.0


@dataclass(eq=False)
class _Lane:
    lease: str
    thread: threading.Thread | None = None
    connection: Connection | None = None


class Lanes:
    def __init__(self, app: Flask, connections: int) -> None:
        self._most = min(connections, MOST_LANES)
        self._lock = threading.Lock()
        self._open: set[_Lane] = set()  # Those that still take mail.
        self._alive: set[_Lane] = set()
        self._ceiling = (self._most, 0.0)  # The server took no more than this, and until when we believe it.
        self._expected_at = self._began_at = 0.0
        self._connections = connections
        self.workers = 1  # How many share the connections, this one included.
        self.tray = Tray(2 * self._most)
        self._ledger = Ledger(app, self._leases)
        self._crowding = crowding.Crowding(app)
        self._switchboard = Switchboard()
        self.marks = Marks(app, self._ledger, self._switchboard.ring)
        self.feed = Feed(app, self.tray, self.marks, self._switchboard)

    def expect(self, parcels: int) -> tuple[int, int]:
        """Keep the open lanes for mail that is about to come. Gives their number, and how many more it could use."""
        with self._lock:
            self._expected_at = time.monotonic()
            if not self.feed.busy_connections and not len(self.tray):
                self._began_at = self._expected_at
            wanted = min(self._allowed(self._expected_at), parcels + len(self.tray) + self.feed.busy_connections)
            return len(self._open), wanted - len(self._open)

    def send(self, parcels: Sequence[Parcel], new_leases: Sequence[str], server: MailServer) -> None:
        with self._lock:
            self.tray.put(parcels)
            self._crowding.note_own(new_leases)
            for lease in new_leases:
                lane = _Lane(lease)
                lane.thread = threading.Thread(target=self._run, args=(lane, server), name="smtp", daemon=True)
                self._open.add(lane)
                self._alive.add(lane)
                lane.thread.start()
            if not self._open or self.feed.halted.is_set():
                self.feed.hand_back()

    def close(self, seconds: float) -> None:
        """Finish what is on the wire, hand back the rest, and record it all."""
        self._expected_at = 0.0
        self.feed.halt()
        self.tray.shut()
        self._join(seconds)
        for lane in list(self._alive):
            if lane.connection:
                lane.connection.abort()
        self._join(1)
        self.feed.hand_back()
        self.marks.flush(4)
        self.marks.close()
        self._ledger.close()
        self._switchboard.close()

    def _allowed(self, now: float) -> int:
        """At first only a fair share, so that the other workers can join in. Then also what they have left."""
        ceiling, until = self._ceiling
        share = math.ceil(self._connections / self.workers) if now - self._began_at < _SHARING_SECONDS else self._most
        return min(self._most, share, ceiling if now < until else self._most)

    def _leases(self) -> list[str]:
        return [lane.lease for lane in list(self._alive)]

    def _join(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for lane in list(self._alive):
            if lane.thread:
                lane.thread.join(max(0, deadline - time.monotonic()))

    def _run(self, lane: _Lane, server: MailServer) -> None:
        try:
            while self.tray.wait_for_mail(_IDLE_SECONDS) or not self._retire_if_idle(lane):
                if len(self.tray) and not (lane.connection and lane.connection.usable):
                    self._reconnect(lane, server)
                if lane.connection:
                    self.feed.send_on(lane.connection)
        except ConnectFailed as failure:
            self._retire_refused(lane, failure.result)
        except Exception:
            log.exception("An SMTP connection failed unexpectedly; recovery will settle its mail")
            self._retire_refused(lane, None)
        finally:
            if lane.connection:
                lane.connection.close()
            self.marks.pass_on(lambda: leases.release([lane.lease]))
            self._alive.discard(lane)

    def _reconnect(self, lane: _Lane, server: MailServer) -> None:
        if lane.connection:
            lane.connection.close()
        lane.connection = Connection.open(server)

    def _retire_if_idle(self, lane: _Lane) -> bool:
        with self._lock:
            if len(self.tray) or time.monotonic() - self._expected_at < _IDLE_SECONDS / 2:
                return False
            self._open.discard(lane)
            return True

    def _retire_refused(self, lane: _Lane, result: Result | None) -> None:
        """While other lanes work, in any worker, a refused connection only means that the server wants fewer."""
        with self._lock:
            self._open.discard(lane)
            if self._open:
                self._ceiling = (len(self._open), time.monotonic() + _CEILING_SECONDS)
            elif result and self._crowding.explains(result):
                self._ceiling = (0, time.monotonic() + crowding.WAIT_SECONDS)
                self.feed.hand_back()
            elif result:
                self._ceiling = (self._most, 0.0)
                self.feed.cannot_connect(result)
            else:
                self.feed.hand_back()
