"""BCC copies. Each is a notification of its own, so it outlasts a crash and its failure touches nothing else."""

from collections.abc import Sequence

from webapp.db import db
from webapp.outbox.composing.compose import Composed
from webapp.outbox.drafts import Draft
from webapp.outbox.kinds import Check, Content, Kind, NotificationRow, Stop, declare
from webapp.outbox.models import StoredMessage
from webapp.settings import Settings, Site


def drafts_for(mail: NotificationRow, sent_to: str, settings: Settings) -> list[Draft]:
    if mail.copy_of_id:
        return []
    payload = {"of": mail.id, "claim": mail.claim}
    return [
        Draft(BCC.name, None, None, payload | {"to": address}, "", address, "BCC copy", copy_of_id=mail.id)
        for address in settings.bcc_emails
        if address.lower() != sent_to.lower()
    ]


def compose_copy(mail: NotificationRow) -> Composed:
    """The stored mail, from which personal links are already gone."""
    data = db.session.get_one(StoredMessage, (mail.copy_of_id, mail.payload["claim"])).data
    return Composed(mail.subject, data, data, None)


def _review(_mails: Sequence[NotificationRow], site: Site) -> Check:
    def check(mail: NotificationRow) -> Content | Stop:
        if mail.to_address not in site.settings.bcc_emails:
            return Stop("The address is no longer a BCC address.")
        return Content("", mail.to_address, {})

    return check


BCC = declare(Kind("bcc", "BCC copy", _review, variables={}, ignores_suppression=True))
