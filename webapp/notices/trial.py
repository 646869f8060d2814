"""The test mail. It takes the same way as any other, so its arrival proves the whole set-up."""

import secrets
from collections.abc import Sequence

from webapp.outbox import senders
from webapp.outbox.drafts import Draft
from webapp.outbox.kinds import Check, Content, Kind, NotificationRow, declare
from webapp.settings import Site


def draft(address: str, by: str, sender_id: int = senders.SITE) -> Draft:
    payload = {"to": address, "once": secrets.token_hex(8)}
    topic = None if sender_id == senders.SITE else f"sender:{sender_id}"
    return Draft(TEST.name, topic, None, payload, "", address, "Test mail", requested_by=by)


def _review(_mails: Sequence[NotificationRow], _site: Site) -> Check:
    return lambda mail: Content("", mail.payload["to"], {})


senders.let_choose("sender:", senders.Sender, "id")
TEST = declare(Kind("test", "Test mail", _review, {None: {}}, ignores_suppression=True, awaited=True))
