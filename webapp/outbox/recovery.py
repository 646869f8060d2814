"""Settling mail that a dead worker left in processing."""

from datetime import datetime, timedelta

from sqlalchemy import select

from webapp.db import db
from webapp.mail.delivery import Cause, Result, Verdict
from webapp.outbox import entries, leases
from webapp.outbox.claims import MAIL_COLUMNS
from webapp.outbox.kinds import Mail
from webapp.outbox.models import Notification, Status, StoredMessage
from webapp.outbox.parcels import Ending, Parcel, Tally
from webapp.settings import Site

_ON_THE_WIRE = Result(
    Verdict.UNCONFIRMED, "The worker stopped while this mail was on the wire; the reply is unknown.", Cause.NO_REPLY
)
_INTERRUPTED = "The worker stopped before this mail went out. It was queued again, with no attempt used."


def recover(site: Site, now: datetime) -> int:
    cutoff = now - timedelta(minutes=site.settings.recovery_minutes)
    stale = select(*MAIL_COLUMNS, Notification.handed_over_at).where(
        Notification.status == Status.PROCESSING, Notification.claimed_at <= cutoff
    )
    if not db.session.execute(stale.limit(1)).first():
        return 0
    # On SQLite this write is what keeps a late worker from marking a row between our reading and settling it.
    leases.forget_lapsed(now)
    rows = db.session.execute(stale.with_for_update(skip_locked=True)).all()
    endings = [_ending(Mail(*row[:-1]), row.handed_over_at, site) for row in rows]
    recovered = entries.record(endings, now)
    for ending in endings:
        if ending.how is None and ending.parcel.mail.id in recovered:
            entries.note(ending.parcel.mail.id, "interrupted", _INTERRUPTED, now)
    db.session.commit()
    return len(recovered)


def _ending(mail: Mail, handed_over_at: datetime | None, site: Site) -> Ending:
    stored = db.session.get(StoredMessage, (mail.id, mail.claim))
    parcel = Parcel(
        "", "", stored.data if stored else b"", mail, site, Tally(), template=stored.template if stored else None
    )
    return Ending(parcel, _ON_THE_WIRE if handed_over_at else None, at=handed_over_at)
