"""Writing down what happened to a notification and was not an attempt."""

from datetime import datetime

from webapp.db.bulk import insert_many
from webapp.outbox.models import Note


def add(notification_id: int, kind: str, text: str, now: datetime) -> None:
    insert_many(Note, [{"notification_id": notification_id, "at": now, "kind": kind, "text": text}])
