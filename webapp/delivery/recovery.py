"""Settling mail that a dead worker left in processing."""

from datetime import datetime, timedelta

from sqlalchemy import and_, func, or_, select

from webapp.db import AnyRow, db
from webapp.delivery import leases, recorder
from webapp.delivery.claims import Batch
from webapp.delivery.messages import OutgoingMessage
from webapp.outbox.kinds import ROW_COLUMNS, NotificationRow
from webapp.outbox.models import Notification, Status, StoredMessage, add_note
from webapp.settings import Site
from webapp.transports.accounts import DEFAULT
from webapp.transports.base import Cause, Disposition, Result

_N = Notification
_ON_THE_WIRE = Result(
    Disposition.UNCONFIRMED, "The worker stopped while this mail was on the wire; the reply is unknown.", Cause.NO_REPLY
)
_ACCEPTED_WAIT = timedelta(minutes=1)  # Mail that is known to be accepted need not wait as long as the rest.
_INTERRUPTED = "The worker stopped before this mail went out. It was queued again, with no attempt used."
_HELD = _N.status == Status.PROCESSING
_ACCEPTED = _N.reply.is_not(None)
OLDEST_CLAIMS = (
    select(func.min(_N.claimed_at)).where(_HELD).scalar_subquery(),
    select(func.min(_N.handed_over_at)).where(_HELD, _ACCEPTED).scalar_subquery(),
)


def is_due(site: Site, now: datetime) -> bool:
    """Whether some mail has been held for so long that it counts as left behind."""
    oldest = zip(db.session.execute(select(*OLDEST_CLAIMS)).one(), _waits(site), strict=True)
    return any(at and at + wait <= now for at, wait in oldest)


def recover(site: Site, now: datetime) -> int:
    if not is_due(site, now):
        return 0
    any_mail, accepted = (now - wait for wait in _waits(site))
    left_behind = or_(_N.claimed_at <= any_mail, and_(_ACCEPTED, _N.handed_over_at <= accepted))
    query = select(*ROW_COLUMNS, _N.account, _N.handed_over_at, _N.reply).where(_HELD, left_behind)
    # On SQLite this write is what keeps a late worker from marking a row between our reading and settling it.
    leases.forget_lapsed(now)
    messages = [_as_marked(row, site) for row in db.session.execute(query.with_for_update(skip_locked=True)).all()]
    recovered = recorder.record(messages, now)
    for message in messages:
        if message.outcome is None and message.mail.id in recovered:
            add_note(message.mail.id, "interrupted", _INTERRUPTED, now)
    db.session.commit()
    return len(recovered)


def _waits(site: Site) -> tuple[timedelta, timedelta]:
    return timedelta(minutes=site.settings.recovery_minutes), _ACCEPTED_WAIT


def _as_marked(row: AnyRow, site: Site) -> OutgoingMessage:
    """With a reply it was accepted, with only a mark it may have been, and with neither it never left."""
    mail = NotificationRow(*row[: len(ROW_COLUMNS)])
    message = OutgoingMessage("", "", b"", mail, site, row.account or DEFAULT, Batch(None), mail.to_address or "")
    if stored := db.session.get(StoredMessage, (mail.id, mail.claim)):
        message.data, message.template = stored.data, stored.template
    if row.handed_over_at:
        message.outcome = _ON_THE_WIRE if row.reply is None else Result(Disposition.ACCEPTED, row.reply)
        message.ended_at = row.handed_over_at
    return message
