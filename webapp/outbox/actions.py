"""What a person can do to a notification. Each joins the caller's transaction.

A mail and its resends are one chain. Actions on a chain take turns, and each looks at the whole chain, so that a
second copy goes only to someone who has asked for it while knowing of the first.
"""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, case, func, select, update

from webapp import audit, clock, settings
from webapp.db import db
from webapp.db.bulk import among, insert_many, update_many
from webapp.errors import UserError
from webapp.outbox import checks, drafts, pauses, states, verdicts
from webapp.outbox.checks import Finding
from webapp.outbox.kinds import ROW_COLUMNS, Content, Stop
from webapp.outbox.models import EXPIRED, Attempt, Note, Notification, Status
from webapp.outbox.verdicts import Verdict
from webapp.transports.base import Cause

_N = Notification
BY_HAND = "cancelled by hand"
_DOUBLE_CLICK = timedelta(seconds=5)
_UNSYNCHRONIZED = {"synchronize_session": False}


def retry(notification: Notification, by: str, attempts_seen: int | None = None) -> list[int]:
    """Gives the ids to attempt at once.

    `attempts_seen` is how many attempts the asker saw: with it, or within a moment, asking twice does it once.
    """
    now = lock(notification)
    if attempts_seen is None:
        asked = select(Note.id).where(Note.notification_id == notification.id, Note.kind == "retry")
        repeated = db.session.scalar(asked.where(Note.at > now - _DOUBLE_CLICK).limit(1)) is not None
    else:
        made = db.session.scalar(select(func.count()).where(Attempt.notification_id == notification.id))
        repeated = made != attempts_seen or notification.requested_by is not None
    if repeated:
        return []
    if objection := why_not_retry(notification):
        raise UserError(objection)
    audit.record(by, "mail retried", f"Notification {notification.id}", about=notification.topic)
    return retry_many([notification.id], by)


def why_not_retry(notification: Notification) -> str | None:
    if too_late := why_too_late(notification):
        return too_late
    if notification.status != Status.FAILED:
        return f"Only failed mail can be retried, and this is {notification.status}."
    settled, waiting = db.session.execute(
        select(verdicts.SETTLED, verdicts.OTHER_PENDING).select_from(_N).where(_N.id == notification.id)
    ).one()
    if settled:
        return "This is settled: it was sent again and accepted, so a retry would deliver it twice."
    if waiting:
        return "It is being sent again already, so a retry could deliver it twice."
    # Were it skipped, its failure would no longer need attention, though nobody has got it.
    found = checks.foresee([notification], settings.site(), retrying=True)[notification.id]
    skipped = isinstance(found, Stop) and found.status == Status.SKIPPED and found.reason
    return f"A retry would be skipped. {skipped}" if skipped else None


def why_too_late(mail: Notification) -> str | None:
    """For mail that expired unsent, unless it has become true again, as when its event is postponed."""
    if mail.cause != EXPIRED:
        return None
    found = foresee_resend(mail, "anyone")
    is_stopped = isinstance(found, Stop) and found.status == Status.CANCELLED and found.reason
    return f"It is too late to send this mail. {is_stopped}" if is_stopped else None


def foresee_resend(original: Notification, by: str) -> Finding:
    asked: dict[str, Any] = {"resend_of_id": original.id, "requested_by": by, "created_at": clock.now()}
    return checks.foresee([original], settings.site(), cause=None, tries_mailbox=False, **asked)[original.id]


def _expiry(found: Finding) -> datetime | None:
    """Mail that is asked for when it can no longer go has missed no deadline."""
    return found.expires_at if isinstance(found, Content) else None


def retry_many(ids: Sequence[int], by: str) -> list[int]:
    """The caller has locked them, and has found that none would arrive twice."""
    now = clock.now()
    failed = update(_N).where(among(_N.id, ids), _N.status == Status.FAILED)
    tries_mailbox = case((_N.cause == Cause.UNKNOWN_MAILBOX, True), else_=_N.tries_mailbox)
    statement = failed.values(states.retried(by, now) | {"tries_mailbox": tries_mailbox})
    rows = db.session.execute(statement.returning(*ROW_COLUMNS), execution_options=_UNSYNCHRONIZED).all()
    retried = [row.id for row in rows]
    # Its event may have moved since it failed.
    found = checks.foresee(rows, settings.site())
    update_many(_N, [{"id": one, "expires_at": _expiry(found[one])} for one in retried])
    _note_all(retried, "retry", f"{by} asked for a retry.", now)
    pauses.probe_soon(now)
    return retried


def resend(
    original: Notification, by: str, resends_seen: int | None = None, verdict_seen: str | None = None
) -> tuple[Notification, bool]:
    """The resend, and whether it is new. Asking twice gives the one that the first asking made.

    With `verdict_seen`, it is refused if the mail has been sent again since the asker looked.
    """
    now = lock(original)
    earlier = resends_of(original)
    if resends_seen is None:
        repeated = bool(earlier) and earlier[-1].created_at > now - _DOUBLE_CLICK
    else:
        repeated = len(earlier) > resends_seen >= 0
    if repeated:
        return earlier[-1], False
    # A pending resend that the asker has counted is no obstacle: they know of it, and want another.
    counted = earlier if resends_seen else []
    if any(mail.is_pending for mail in (original, *chain_of(original)) if mail not in counted):
        raise UserError("This mail is still pending, so a resend could deliver it twice. Retry or cancel it instead.")
    if original.copy_of_id:
        raise UserError("A BCC copy cannot be resent. Retry it, or resend its original.")
    if verdict_seen not in (None, original.verdict) and original.verdict in (Verdict.PENDING, *verdicts.RECEIVED):
        raise UserError("Somebody has sent this mail again since you opened its page, so nothing more was sent.")
    if too_late := why_too_late(original):
        raise UserError(too_late)
    pauses.probe_soon(now)
    original.chain_id = original.chain_id or original.id
    db.session.flush()
    drafts.add([_resend_draft(original, by, earlier[-1].id if earlier else 0)])
    audit.record(by, "mail resent", f"Notification {original.id}", about=original.topic)
    return resends_of(original)[-1], True


def cancel(notification: Notification, by: str) -> bool:
    """False if it was cancelled already."""
    lock(notification)
    if notification.status == Status.CANCELLED:
        return False
    if not cancel_many([notification.id], by):
        raise UserError("It is on its way or has finished, so it cannot be cancelled.")
    audit.record(by, "mail cancelled", f"Notification {notification.id}", about=notification.topic)
    return True


def cancel_many(ids: Sequence[int], by: str) -> list[int]:
    """Their hashes are kept, or the next change to an event would quietly plan its reminders again."""
    return drafts.withdraw(ids, Stop(f"Cancelled by {by}.", cause=BY_HAND), free_key=False)


def dismiss(notification: Notification, by: str) -> bool:
    """Close the matter of this mail's chain without sending anything. False if it was dismissed already."""
    lock(notification)
    if dismiss_many([notification.id], by):
        audit.record(by, "mail dismissed", f"Notification {notification.id}", about=notification.topic)
        return True
    if notification.verdict != Verdict.PENDING and any(
        mail.dismissed_at for mail in (notification, *chain_of(notification))
    ):
        return False
    raise UserError("This mail does not need attention, so there is nothing to dismiss.")


def dismiss_many(ids: Sequence[int], by: str, why: str = "") -> list[int]:
    """Gives the mails that needed attention, which may be others of these mails' chains."""
    now = clock.now()
    statement = update(_N).where(_with_their_chains(ids), verdicts.NEEDS_ATTENTION).values(dismissed_at=now)
    dismissed = list(db.session.scalars(statement.returning(_N.id), execution_options=_UNSYNCHRONIZED))
    _note_all(dismissed, "dismissed", f"Dismissed by {by}. {why}".strip(), now)
    return dismissed


def reopen_many(ids: Sequence[int], why: str) -> None:
    """Take back the dismissal of these mails."""
    statement = update(_N).where(among(_N.id, ids), _N.dismissed_at.is_not(None)).values(dismissed_at=None)
    reopened = db.session.scalars(statement.returning(_N.id), execution_options=_UNSYNCHRONIZED).all()
    _note_all(reopened, "reopened", f"It is no longer dismissed. {why}", clock.now())


def resends_of(original: Notification) -> list[Notification]:
    return list(db.session.scalars(select(_N).where(_N.resend_of_id == original.id).order_by(_N.id)))


def chain_of(mail: Notification) -> list[Notification]:
    """The other mails of its chain, oldest first."""
    query = select(_N).where(_N.chain_id == mail.chain_id, _N.id != mail.id).order_by(_N.id)
    return list(db.session.scalars(query.execution_options(populate_existing=True))) if mail.chain_id else []


def lock(notification: Notification) -> datetime:
    """Two clicks then take turns, and the second sees what the first did."""
    lock_many([notification.id])
    db.session.refresh(notification)
    return clock.now()


def lock_many(ids: Collection[int]) -> None:
    """With the rest of their chains, and in the order of ids, so that two actions cannot deadlock."""
    held = select(_N.id).where(_with_their_chains(ids)).order_by(_N.id).with_for_update()
    # The write is for SQLite, which locks nothing on reading.
    db.session.execute(update(_N).where(_N.id.in_(held)).values(reason=_N.reason), execution_options=_UNSYNCHRONIZED)


def _with_their_chains(ids: Collection[int]) -> ColumnElement[bool]:
    chains = db.session.scalars(select(_N.chain_id).where(among(_N.id, ids), _N.chain_id.is_not(None))).all()
    return among(_N.id, ids) | among(_N.chain_id, chains)


def _resend_draft(original: Notification, by: str, after_id: int) -> drafts.Draft:
    return drafts.Draft(
        original.kind,
        original.topic,
        original.recipient,
        original.payload,
        original.to_name,
        original.to_address,
        original.subject,
        expires_at=_expiry(foresee_resend(original, by)),
        permission=original.permission,
        needs_link=original.needs_link,
        resend_of_id=original.id,
        resend_number=after_id,
        chain_id=original.chain_id,
        requested_by=by,
    )


def _note_all(ids: Sequence[int], kind: str, text: str, now: datetime) -> None:
    insert_many(Note, [{"notification_id": one, "at": now, "kind": kind, "text": text} for one in ids])
