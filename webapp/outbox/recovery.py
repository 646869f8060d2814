"""Settling mail that a dead worker left in processing."""

from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, and_, or_, select

from webapp.db import db
from webapp.outbox import notes
from webapp.outbox.claims import ROW_COLUMNS
from webapp.outbox.kinds import NotificationRow
from webapp.outbox.models import Notification, Status, StoredMessage
from webapp.outbox.sending import entries, leases
from webapp.outbox.sending.parcels import Ending, Parcel, Tally
from webapp.settings import Site
from webapp.transports.base import Cause, Disposition, Result

_ON_THE_WIRE = Result(
    Disposition.UNCONFIRMED, "The worker stopped while this mail was on the wire; the reply is unknown.", Cause.NO_REPLY
)
_LEDGER_GRACE = timedelta(minutes=1)  # Mail that is known to be accepted need not wait as long as the rest.
_INTERRUPTED = "The worker stopped before this mail went out. It was queued again, with no attempt used."


def is_needed(site: Site, now: datetime) -> bool:
    return db.session.scalar(select(Notification.id).where(_is_stale(site, now)).limit(1)) is not None


def recover(site: Site, now: datetime) -> int:
    if not is_needed(site, now):
        return 0
    stale = select(*ROW_COLUMNS, Notification.handed_over_at, Notification.reply).where(_is_stale(site, now))
    # On SQLite this write is what keeps a late worker from marking a row between our reading and settling it.
    leases.forget_lapsed(now)
    rows = db.session.execute(stale.with_for_update(skip_locked=True)).all()
    endings = [_ending(NotificationRow(*row[:-2]), row.handed_over_at, row.reply, site) for row in rows]
    recovered = entries.record(endings, now)
    for ending in endings:
        if ending.how is None and ending.parcel.mail.id in recovered:
            notes.add(ending.parcel.mail.id, "interrupted", _INTERRUPTED, now)
    db.session.commit()
    return len(recovered)


def _is_stale(site: Site, now: datetime) -> ColumnElement[bool]:
    cutoff = now - timedelta(minutes=site.settings.recovery_minutes)
    accepted = and_(Notification.reply.is_not(None), Notification.handed_over_at <= now - _LEDGER_GRACE)
    return and_(Notification.status == Status.PROCESSING, or_(Notification.claimed_at <= cutoff, accepted))


def _ending(mail: NotificationRow, handed_over_at: datetime | None, reply: str | None, site: Site) -> Ending:
    parcel = Parcel("", "", b"", mail, site, Tally(), address=mail.to_address or "")
    if stored := db.session.get(StoredMessage, (mail.id, mail.claim)):
        parcel.data, parcel.template = stored.data, stored.template
    if reply is not None:
        return Ending(parcel, Result(Disposition.ACCEPTED, reply), at=handed_over_at)
    return Ending(parcel, _ON_THE_WIRE if handed_over_at else None, at=handed_over_at)
