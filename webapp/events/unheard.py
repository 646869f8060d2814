"""What a registrant last knew of an event, when it changed several times before any mail about that went."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import select

from webapp.db import AnyRow, db
from webapp.db.bulk import among
from webapp.outbox.kinds import Mail
from webapp.outbox.models import Notification, Status

_N = Notification.__table__.c
_NEWS = ("event.changed", "event.cancelled")
_COLUMNS = _N["kind", "topic", "recipient", "payload", "status", "claim", "unconfirmed", "created_at", "finished_at"]


def last_known(mails: Sequence[Mail]) -> dict[int, dict[str, Any]]:
    """By id, the payload that holds the event as it stood before the first change that went untold."""
    known = {mail.id: mail.payload for mail in mails}
    later = [mail for mail in mails if mail.payload["revision"] > 1 and not mail.resend_of_id]
    if not later:
        return known
    others = defaultdict(list)
    query = select(*_COLUMNS, _N.resend_of_id).where(among(_N.recipient, {mail.recipient for mail in later}))
    for row in db.session.execute(query.where(_N.copy_of_id.is_(None))):
        others[row.topic, row.recipient].append(row)
    for mail in later:
        known[mail.id] = _earliest_untold(mail, others[mail.topic, mail.recipient])
    return known


def _earliest_untold(mail: Mail, others: list[AnyRow]) -> dict[str, Any]:
    # What another worker holds, or what went unconfirmed, may have told them anything.
    if any(row.unconfirmed or (row.status == Status.PROCESSING and row.claim != mail.claim) for row in others):
        return mail.payload
    written_to = [row.finished_at for row in others if row.status == Status.SENT]
    untold = [
        row.payload
        for row in others
        if row.kind in _NEWS and not row.resend_of_id and all(at < row.created_at for at in written_to)
    ]
    return min([mail.payload, *untold], key=lambda payload: payload["revision"])
