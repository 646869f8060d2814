"""What a person can do to a notification. Each joins the caller's transaction and gives the ids to attempt at once."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import func, select, update

from webapp import audit, clock
from webapp.db import db
from webapp.db.bulk import among, insert_many
from webapp.errors import Refused
from webapp.outbox import drafts, gate, states
from webapp.outbox.kinds import Stop
from webapp.outbox.models import Attempt, Note, Notification, Status

_DOUBLE_CLICK = timedelta(seconds=5)


def retry(notification: Notification, by: str, attempts_seen: int | None = None) -> list[int]:
    """`attempts_seen` is how many attempts the asker saw: with it, or within a moment, asking twice does it once."""
    now = lock(notification)
    if attempts_seen is None:
        asked = select(Note.id).where(Note.notification_id == notification.id, Note.kind == "retry")
        repeated = db.session.scalar(asked.where(Note.at > now - _DOUBLE_CLICK).limit(1)) is not None
    else:
        made = db.session.scalar(select(func.count()).where(Attempt.notification_id == notification.id))
        repeated = made != attempts_seen or notification.requested_by is not None
    if repeated:
        return []
    if notification.status != Status.FAILED:
        raise Refused(f"Only failed mail can be retried, and this is {notification.status}.")
    audit.record(by, "mail retried", f"Notification {notification.id}", about=notification.topic)
    return retry_many([notification.id], by)


def retry_many(ids: Sequence[int], by: str) -> list[int]:
    now = clock.now()
    failed = update(Notification).where(among(Notification.id, ids), Notification.status == Status.FAILED)
    statement = failed.values(states.retried(by, now)).returning(Notification.id)
    retried = list(db.session.scalars(statement, execution_options={"synchronize_session": False}))
    _note_all(retried, "retry", f"{by} asked for a retry.", now)
    gate.probe_soon(now)
    return retried


def resend(original: Notification, by: str, resends_seen: int | None = None) -> Notification:
    """The new notification; or, when asked twice, the one that the first asking made."""
    now = lock(original)
    earlier = resends_of(original)
    if resends_seen is None:
        repeated = bool(earlier) and earlier[-1].created_at > now - _DOUBLE_CLICK
    else:
        repeated = len(earlier) > resends_seen >= 0
    if repeated:
        return earlier[-1]
    if original.is_pending:
        raise Refused("This mail is still pending, so a resend could deliver it twice. Retry or cancel it instead.")
    if original.copy_of_id:
        raise Refused("A BCC copy cannot be resent. Retry it, or resend its original.")
    gate.probe_soon(now)
    drafts.add([_resend_draft(original, by, earlier[-1].id if earlier else 0)])
    audit.record(by, "mail resent", f"Notification {original.id}", about=original.topic)
    return resends_of(original)[-1]


def cancel(notification: Notification, by: str) -> bool:
    """False if it was cancelled already."""
    lock(notification)
    if notification.status == Status.CANCELLED:
        return False
    if not cancel_many([notification.id], by):
        raise Refused("It is on its way or has finished, so it cannot be cancelled.")
    audit.record(by, "mail cancelled", f"Notification {notification.id}", about=notification.topic)
    return True


def cancel_many(ids: Sequence[int], by: str) -> list[int]:
    """Their hashes are kept, or the next change to an event would quietly plan its reminders again."""
    return drafts.withdraw(ids, Stop(f"Cancelled by {by}.", cause="cancelled by hand"), free_key=False)


def resends_of(original: Notification) -> list[Notification]:
    query = select(Notification).where(Notification.resend_of_id == original.id).order_by(Notification.id)
    return list(db.session.scalars(query))


def lock(notification: Notification) -> datetime:
    """Two clicks then take turns, and the second sees what the first did. Workers too lock the row before the gate."""
    table = Notification.__table__.c
    db.session.execute(update(table.id.table).where(table.id == notification.id).values(reason=table.reason))
    db.session.refresh(notification)
    return clock.now()


def _resend_draft(original: Notification, by: str, after_id: int) -> drafts.Draft:
    return drafts.Draft(
        original.kind,
        original.topic,
        original.recipient,
        original.payload,
        original.to_name,
        original.to_address,
        original.subject,
        permission=original.permission,
        needs_link=original.needs_link,
        resend_of_id=original.id,
        resend_number=after_id,
        requested_by=by,
    )


def _note_all(ids: Sequence[int], kind: str, text: str, now: datetime) -> None:
    insert_many(Note, [{"notification_id": one, "at": now, "kind": kind, "text": text} for one in ids])
