"""What the SMTP connections take their mail from, and tell their results to."""

import logging
import threading
import time
from dataclasses import replace

from flask import Flask
from sqlalchemy.exc import SQLAlchemyError

from webapp import clock, settings
from webapp.mail.delivery import Result, Verdict
from webapp.outbox import entries, gate
from webapp.outbox.checks import check
from webapp.outbox.kinds import Letter
from webapp.outbox.ledger import Ledger
from webapp.outbox.parcels import Ending, Parcel
from webapp.outbox.tray import Tray

log = logging.getLogger(__name__)
_FRESH_SECONDS = 1.0  # A check older than this is made again.
_MARK_SECONDS = 30.0  # How long a server is kept waiting while the database is away.


class Feed:
    def __init__(self, app: Flask, tray: Tray, ledger: Ledger) -> None:
        self._app = app
        self._tray = tray
        self._ledger = ledger
        self.halted = threading.Event()  # By a fault of the account, or at shutdown.
        self._on_wire: set[Parcel] = set()

    @property
    def in_flight(self) -> int:
        return len(self._on_wire)

    def take(self) -> Parcel | None:
        while parcel := self._tray.take():
            if self.halted.is_set():
                self._ledger.submit(Ending(parcel, None))
            elif time.monotonic() - parcel.checked_at > _FRESH_SECONDS and (ending := self._check_again(parcel)):
                self._ledger.submit(ending)
            else:
                self._on_wire.add(parcel)
                return parcel
        return None

    def announce(self, envelope: Parcel) -> None:
        self._ledger.submit(envelope)

    def cleared(self, envelope: Parcel) -> bool:
        if not envelope.answered.wait(_MARK_SECONDS):
            envelope.marked = False
            return False
        return bool(envelope.marked)

    def settle(self, envelope: Parcel, result: Result) -> None:
        self._on_wire.discard(envelope)
        if result.verdict != Verdict.UNSENT:
            pauses = result.verdict == Verdict.ACCOUNT and _speaks_for_all(envelope, result)
            self._ledger.submit(Ending(envelope, result, pauses, clock.now()))
            if pauses:
                self.halt()
        elif envelope.marked is False:
            self._ledger.submit(Ending(envelope, None))
        else:
            # Its mark is taken back, so that a crash while it waits leaves it in no doubt.
            self._ledger.submit(lambda: entries.unmark(envelope))
            self._ledger.flush()
            self._tray.put_back(replace(envelope, marked=None, answered=threading.Event()))

    def cannot_connect(self, result: Result) -> None:
        """Record the fault on the mail that met it, and hand the rest back."""
        self.halted.set()
        if not (waiting := self._tray.take_all()):
            return
        first = waiting[0]
        if first.is_probe and not first.mail.requested_by:
            self._ledger.submit(lambda: gate.pause(result, clock.now()))
        else:
            self._ledger.submit(Ending(waiting.pop(0), result, pauses=True))
        self._hand_back(waiting)

    def halt(self) -> None:
        self.halted.set()
        self.hand_back()

    def hand_back(self) -> None:
        self._hand_back(self._tray.take_all())

    def _hand_back(self, parcels: list[Parcel]) -> None:
        for parcel in parcels:
            self._ledger.submit(Ending(parcel, None))

    def _check_again(self, parcel: Parcel) -> Ending | None:
        try:
            with self._app.app_context():
                site = settings.site()
                if gate.missing(site):
                    return Ending(parcel, None)
                finding = check([parcel.mail], site)[parcel.mail.id]
        except SQLAlchemyError as error:
            log.warning("Notification %s could not be checked and is handed back: %s", parcel.mail.id, error)
            return Ending(parcel, None)
        if not isinstance(finding, Letter):
            return Ending(parcel, finding)
        return None if finding.to_address == parcel.address else Ending(parcel, None)


def _speaks_for_all(parcel: Parcel, result: Result) -> bool:
    """A mail that meets the same refusal again, after other mail got through, is refused for its own sake."""
    return parcel.is_probe or not (parcel.mail.copy_of_id or parcel.mail.cause == result.cause)
