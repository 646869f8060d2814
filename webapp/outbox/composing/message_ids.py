"""Message-IDs, which read `<ID.nonce@domain>`. Only someone who has seen the mail knows its nonce."""

import re

from sqlalchemy import ColumnElement, Text, cast, func

from webapp.db import db
from webapp.outbox.models import Notification

_OURS = re.compile(r"<?(([0-9]{1,18})\.[^<>\s]+)>?")


def new(domain: str) -> ColumnElement[str]:
    """As SQL, so that one statement gives each row of a batch a nonce that its neighbours cannot guess."""
    if db.engine.name == "sqlite":
        nonce = func.lower(func.hex(func.randomblob(6)), type_=Text)
    else:
        nonce = func.right(cast(func.gen_random_uuid(), Text), 12, type_=Text)
    return "<" + cast(Notification.__table__.c.id, Text) + "." + nonce + f"@{domain}>"


def find(message_id: str) -> Notification | None:
    """The notification with this whole Message-ID, given with or without its angle brackets."""
    if not (parts := _OURS.fullmatch(message_id.strip())):
        return None
    found = db.session.get(Notification, int(parts[2]))
    if found is None or found.copy_of_id:  # A BCC copy leaves with its original's Message-ID.
        return None
    return found if (found.message_id or "").lower() == f"<{parts[1]}>".lower() else None
