"""Notifications as plain data, for the command line and the API."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import selectinload

from webapp.db import db
from webapp.outbox.models import Attempt, Notification

# BCC copies are shown with their originals, so every list and count leaves them out.
LISTED: ColumnElement[bool] = Notification.copy_of_id.is_(None)
WITH_EVIDENCE = (
    selectinload(Notification.attempts),
    selectinload(Notification.notes),
    selectinload(Notification.bcc_copies),
)


def each_notification(*conditions: ColumnElement[bool]) -> Iterator[Notification]:
    """Oldest first, a page at a time, so that memory stays flat and no transaction stays open."""
    query = select(Notification).where(LISTED, *conditions).options(*WITH_EVIDENCE).order_by(Notification.id)
    after = 0
    while page := db.session.scalars(query.where(Notification.id > after).limit(500)).all():
        yield from page
        after = page[-1].id
        del page
        db.session.rollback()


def as_data(notification: Notification) -> dict[str, Any]:
    return {
        "id": notification.id,
        "kind": notification.kind,
        "to": notification.to_address,
        "to_name": notification.to_name or None,
        "status": notification.status,
        "reason": notification.reason,
        "cause": notification.cause,
        "subject": notification.subject,
        "message_id": notification.message_id,
        "resend_of": notification.resend_of_id,
        "created_at": _iso(notification.created_at),
        "due_at": _iso(notification.due_at),
        "next_attempt_at": _iso(notification.next_retry_at),
        "finished_at": _iso(notification.finished_at),
        "attempts": [_attempt(attempt) for attempt in notification.attempts],
        "notes": [{"at": _iso(note.at), "text": note.text} for note in notification.notes],
        "bcc": [{"to": bcc.to_address, "status": bcc.status, "reason": bcc.reason} for bcc in notification.bcc_copies],
    }


def _attempt(attempt: Attempt) -> dict[str, Any]:
    return {
        "at": _iso(attempt.at),
        "outcome": attempt.outcome,
        "detail": attempt.detail,
        "trigger": attempt.trigger,
        "server": attempt.server,
        "duration_ms": attempt.duration_ms,
        "template": attempt.template,
    }


def _iso(moment: datetime | None) -> str | None:
    return moment.isoformat() if moment else None
