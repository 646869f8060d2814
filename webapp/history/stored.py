"""The mail as it was sent."""

from sqlalchemy import select

from webapp.db import db
from webapp.outbox.models import Notification, StoredMessage


def message_of(mail: Notification, attempt: int | None) -> tuple[int | None, StoredMessage | None]:
    """The number and the message of this attempt, counted from 1; without one, of the last that has any."""
    held = set(db.session.scalars(select(StoredMessage.claim).where(StoredMessage.notification_id == mail.id)))
    claims = {number: one.claim for number, one in enumerate(mail.attempts, 1) if one.claim in held}
    if (number := attempt or max(claims, default=0)) not in claims:
        return None, None
    return number, db.session.get(StoredMessage, (mail.id, claims[number]))
