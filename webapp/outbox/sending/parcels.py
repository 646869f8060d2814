"""Claimed mail on its way: checked, built, and stored before it leaves."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from webapp.db.bulk import update_many
from webapp.mail.mime.message import wire_address
from webapp.outbox import bcc
from webapp.outbox.checks import check, not_built
from webapp.outbox.compose import Composed, compose
from webapp.outbox.kinds import Content, NotificationRow, Stop
from webapp.outbox.models import Notification
from webapp.outbox.sending.store import Store
from webapp.outbox.templates import Templates
from webapp.settings import Site
from webapp.transports.base import Envelope, Result


class Tally:
    """Counts how one run's mail ended, as the results are committed."""

    def __init__(self, started_by: str | None = None) -> None:
        self.started_by = started_by
        self.counts: Counter[str] = Counter()
        self.taken = self._open = 0
        self.began: float | None = None  # When it took its first mail, on the monotonic clock.
        self._last_action: Callable[[], None] | None = None
        self._changed = threading.Condition()

    def opened(self, mails: Sequence[NotificationRow]) -> None:
        with self._changed:
            self.taken += sum(not mail.copy_of_id for mail in mails)  # BCC copies are in no counter.
            self._open += len(mails)
            self.began = self.began or time.monotonic()

    def closed(self, ending: str | None) -> None:
        with self._changed:
            self._open -= 1
            if ending:
                self.counts[ending] += 1
            if not self._open:
                self._finish()

    def when_done(self, action: Callable[[], None]) -> None:
        """No more mail will join. Do this once all of it has ended."""
        with self._changed:
            self._last_action = action
            if not self._open:
                self._finish()

    def _finish(self) -> None:
        if self._last_action:
            self._last_action()
        self._changed.notify_all()

    def wait(self, seconds: float | None = None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: self._open <= 0, seconds)


@dataclass(eq=False, slots=True)
class Parcel(Envelope):
    mail: NotificationRow
    site: Site
    tally: Tally
    address: str = ""
    template: str | None = None
    is_probe: bool = False
    checked_at: float = field(default_factory=time.monotonic)
    announced: bool = False
    marked: bool | None = None  # Is its mark committed? None until that is known.
    forbidden: bool = False  # Its mark was refused, or never came.


@dataclass(slots=True)
class Ending:
    """How a parcel ended: with an attempt's result, stopped by its check, or (None) handed back unsent."""

    parcel: Parcel
    how: Result | Stop | None
    pauses: bool = False
    at: datetime | None = None
    connecting: bool = False  # It came before the server had seen anything of this mail.
    stays: bool = False  # Only its mark ends: it waits for another connection.


def pack(
    mails: Sequence[NotificationRow], site: Site, tally_of: Callable[[NotificationRow], Tally], now: datetime
) -> tuple[list[Parcel], list[Ending]]:
    """The parcels that can go, and the endings of those that cannot."""
    findings, templates, sender = check(mails, site), Templates(site), wire_address(site.sender or "")
    ready, ended, renamed, store = [], [], [], Store()
    for mail in mails:
        parcel, content = Parcel(sender, "", b"", mail, site, tally_of(mail)), findings[mail.id]
        if not isinstance(content, Content):
            ended.append(Ending(parcel, content))
            continue
        try:
            composed = _fill(parcel, content, templates, now)
        except Exception as error:
            ended.append(Ending(parcel, not_built(mail, error)))
            continue
        ready.append(parcel)
        store.add(mail, composed)
        name, address, subject = content.to_name, content.to_address, composed.subject
        if (name, address, subject) != (mail.to_name, mail.to_address, mail.subject):
            shown = {"to_name": name, "to_address": address, "subject": subject}
            renamed.append({"id": mail.id, "earlier_addresses": _earlier_addresses(mail, address), **shown})
    store.flush()
    update_many(Notification, renamed)
    return ready, ended


def _earlier_addresses(mail: NotificationRow, address: str | None) -> str | None:
    """A refusal that pauses the account uses no attempt, but it leaves a cause."""
    attempted = mail.attempts_used or mail.cause
    known = [*(mail.earlier_addresses or "").split(), *([mail.to_address] if attempted and mail.to_address else [])]
    return " ".join(one for one in dict.fromkeys(known) if one != address) or None


def _fill(parcel: Parcel, content: Content, templates: Templates, now: datetime) -> Composed:
    mail = parcel.mail
    composed = bcc.compose_copy(mail) if mail.copy_of_id else compose(mail, content, parcel.site, templates, now)
    parcel.address = content.to_address or ""
    parcel.recipient, parcel.data, parcel.template = wire_address(parcel.address), composed.wire, composed.template
    return composed
