"""The one write that a connection waits for: which mail is about to be handed over, and which was just accepted.

It touches no index and takes one round trip. The ledger writes the full record afterwards, in larger groups; if the
worker dies in between, recovery does so from the marks.
"""

import threading
from collections.abc import Callable
from datetime import datetime
from typing import Any

from flask import Flask
from sqlalchemy import Connection

from webapp import clock
from webapp.db import db
from webapp.db.bulk import update_matching
from webapp.outbox.models import Notification
from webapp.outbox.sending.ledger import Entry, Ledger
from webapp.outbox.sending.parcels import Ending, Parcel
from webapp.outbox.sending.writer import GroupWriter
from webapp.transports.base import Disposition, Result

_GATHER_SECONDS = 0.003
# A parcel about to be handed over, an ending on its way to the ledger, or what to do once all before it is committed.
Item = Parcel | Ending | Callable[[], None]


class Marks(GroupWriter[Item]):
    """Keeps order: a connection's result is committed no later than its next mark, which bounds a crash's doubt."""

    def __init__(self, app: Flask, ledger: Ledger, on_marked: Callable[[], None]) -> None:
        self._ledger = ledger
        self._on_marked = on_marked
        self._connection: Connection | None = None
        super().__init__(app, _GATHER_SECONDS)

    def pass_on(self, entry: Entry) -> None:
        """To the ledger, behind all that was submitted before."""
        self.submit(lambda: self._ledger.submit(entry))

    def hurry_through(self) -> None:
        self.submit(self._ledger.hurry)
        self.hurry()

    def flush(self, seconds: float) -> bool:
        """Wait until all that was submitted is in the ledger."""
        self.pass_on(done := threading.Event())
        self.hurry_through()
        return done.wait(seconds)

    def write(self, group: list[Item]) -> set[int]:
        now = clock.now()
        # Where a mail is marked and ends in one group, the later word stands.
        rows = {row["id"]: row for item in group if (row := _row(item, now))}
        if not rows:
            return set()
        # Kept while there is work: taking one from the pool each time would add a round trip to test it.
        self._connection = self._connection or db.engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        return update_matching(self._connection, Notification, list(rows.values()), on=("id", "claim"))

    def tell(self, group: list[Item], written: set[int]) -> None:
        for item in group:
            if isinstance(item, Parcel):
                item.marked = item.mail.id in written
            elif isinstance(item, Ending):
                if not item.stays:
                    self._ledger.submit(item)
            else:
                item()
        if group:
            self._on_marked()

    def let_go(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()


def _row(item: Item, now: datetime) -> dict[str, Any] | None:
    if isinstance(item, Parcel):
        return {"id": item.mail.id, "claim": item.mail.claim, "handed_over_at": now, "reply": None}
    if not isinstance(item, Ending) or not item.parcel.announced:
        return None
    result, mail = item.how if isinstance(item.how, Result) else None, item.parcel.mail
    went = result is not None and result.disposition in (Disposition.ACCEPTED, Disposition.UNCONFIRMED)
    reply = result.detail.replace("\0", " ") if result and result.disposition == Disposition.ACCEPTED else None
    return {"id": mail.id, "claim": mail.claim, "handed_over_at": (item.at or now) if went else None, "reply": reply}
