"""What the SMTP connections take their mail from, and tell their results to."""

import logging
import threading
import time
from dataclasses import replace

from flask import Flask
from sqlalchemy.exc import SQLAlchemyError

from webapp import clock, settings
from webapp.outbox import gate, replies
from webapp.outbox.checks import check
from webapp.outbox.kinds import Content
from webapp.outbox.sending.marks import Marks
from webapp.outbox.sending.parcels import Ending, Parcel
from webapp.outbox.sending.tray import Tray
from webapp.transports.base import Disposition, Result
from webapp.transports.smtp.connection import Connection
from webapp.transports.smtp.switchboard import Switchboard
from webapp.transports.smtp.transfer import send_all

log = logging.getLogger(__name__)
_FRESH_SECONDS = 1.0  # A check older than this is made again.
_STALE_SECONDS = 5.0  # After such a wait behind a slow reply, the check and the mark are both made again.
_MARK_SECONDS = 30.0  # How long a server is kept waiting while the database is away.


class Feed:
    def __init__(self, app: Flask, tray: Tray, marks: Marks, switchboard: Switchboard) -> None:
        self._app = app
        self._tray = tray
        self._marks = marks
        self._switchboard = switchboard
        self.halted = threading.Event()  # By a fault of the account, or at shutdown.
        self._sending: set[Connection] = set()
        self._blocked: set[Parcel] = set()

    @property
    def busy_connections(self) -> int:
        return len(self._sending)

    def send_on(self, connection: Connection) -> None:
        """Until the tray is empty or the connection ends."""
        self._switchboard.run(lambda: self._converse(connection))

    def _converse(self, connection: Connection) -> None:
        self._sending.add(connection)
        try:
            send_all(connection, self)
        finally:
            self._sending.discard(connection)
            if not self._sending:
                self._marks.hurry_through()
            self._hurry_if_all_wait()

    def take(self) -> Parcel | None:
        while parcel := self._tray.take():
            if self.halted.is_set():
                self._marks.submit(Ending(parcel, None))
            elif time.monotonic() - parcel.checked_at > _FRESH_SECONDS and (ending := self._check_again(parcel)):
                self._marks.submit(ending)
            else:
                return parcel
        return None

    def announce(self, envelope: Parcel) -> None:
        if not envelope.announced:
            envelope.announced = True
            self._marks.submit(envelope)

    def cleared(self, envelope: Parcel, following: Parcel | None) -> bool:
        if following and envelope.marked is None:  # The server is faster than the database, so halve the commits.
            self.announce(following)
        may_go = self._wait_for_mark(envelope)
        if may_go and time.monotonic() - envelope.checked_at > _STALE_SECONDS:
            envelope.marked = None
            self._marks.submit(envelope)
            may_go = self._wait_for_mark(envelope) and not self._check_again(envelope)
        envelope.forbidden = not may_go
        return may_go

    def settle(self, envelope: Parcel, result: Result) -> None:
        if result.disposition != Disposition.UNSENT:
            if (detail := replies.blanked(result.detail, envelope.site)) != result.detail:
                result = Result(result.disposition, detail, result.cause, result.seconds)
            pauses = result.disposition == Disposition.ACCOUNT and _speaks_for_all(envelope, result)
            self._marks.submit(Ending(envelope, result, pauses, clock.now()))
            if pauses:
                self.halt()
        elif envelope.forbidden or self.halted.is_set():
            self._marks.submit(Ending(envelope, None))
        else:
            # Its mark is taken back, so that a crash while it waits leaves it in no doubt.
            self._marks.submit(Ending(envelope, None, stays=True))
            self._tray.put_back(replace(envelope, marked=None, announced=False))

    def cannot_connect(self, result: Result) -> None:
        """Record the fault on the mail that met it, and hand the rest back."""
        self.halted.set()
        if not (waiting := self._tray.take_all()):
            return
        first = waiting[0]
        if first.is_probe and not first.mail.requested_by:
            self._marks.pass_on(lambda: gate.pause(result, clock.now()))
        else:
            self._marks.submit(Ending(waiting.pop(0), result, pauses=True, connecting=True))
        self._hand_back(waiting)

    def halt(self) -> None:
        self.halted.set()
        self.hand_back()

    def hand_back(self) -> None:
        self._hand_back(self._tray.take_all())

    def _wait_for_mark(self, parcel: Parcel) -> bool:
        if parcel.marked is None:
            self._blocked.add(parcel)
            self._hurry_if_all_wait()
            self._switchboard.wait_until(lambda: parcel.marked is not None, _MARK_SECONDS)
            self._blocked.discard(parcel)
        return bool(parcel.marked)

    def _hurry_if_all_wait(self) -> None:
        if len(self._blocked) >= len(self._sending) and all(parcel.marked is None for parcel in self._blocked):
            self._marks.hurry()

    def _hand_back(self, parcels: list[Parcel]) -> None:
        for parcel in parcels:
            self._marks.submit(Ending(parcel, None))

    def _check_again(self, parcel: Parcel) -> Ending | None:
        return self._switchboard.aside(lambda: self._check(parcel))

    def _check(self, parcel: Parcel) -> Ending | None:
        try:
            with self._app.app_context():
                site = settings.site()
                if gate.missing(site):
                    return Ending(parcel, None)
                finding = check([parcel.mail], site)[parcel.mail.id]
        except SQLAlchemyError as error:
            log.warning("Notification %s could not be checked and is handed back: %s", parcel.mail.id, error)
            return Ending(parcel, None)
        if not isinstance(finding, Content):
            return Ending(parcel, finding)
        return None if finding.to_address == parcel.address else Ending(parcel, None)


def _speaks_for_all(parcel: Parcel, result: Result) -> bool:
    """A mail that meets the same refusal again, after other mail got through, is refused for its own sake."""
    return parcel.is_probe or not (parcel.mail.copy_of_id or parcel.mail.cause == result.cause)
