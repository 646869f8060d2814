"""Sending the test mail, and saying what became of it."""

import time

from sqlalchemy import select

from webapp import clock, fields, records, settings
from webapp.db import db
from webapp.delivery import heartbeats
from webapp.delivery.routing import NO_URL, Routing
from webapp.jobs import status
from webapp.notices import trial
from webapp.outbox import pauses, senders
from webapp.outbox.models import Notification, Status
from webapp.web.access import actor

_WAIT_SECONDS = 5
_UNDER_WAY = (Status.QUEUED, Status.PROCESSING)


def send(address: str, sender_ref: str) -> int:
    """Waits a few seconds for the outcome, if one can come."""
    address = fields.checked("to", fields.Address, address)
    with records.changing(actor()) as change:
        sender_id = change.require(senders.Sender, sender_ref, "sender").id if sender_ref else senders.SITE
        change.send(draft := trial.draft(address, actor().name, sender_id))
        pauses.probe_soon(change.now)
    mail = db.session.scalars(select(Notification).where(Notification.dedup_key == draft.key)).one()
    routing = Routing(settings.site(), clock.now())
    can_leave = heartbeats.live_workers() and routing.mail_for(routing.senders[sender_id].account) is not None
    deadline = time.monotonic() + (_WAIT_SECONDS if can_leave else 0)
    while mail.status in _UNDER_WAY and not mail.attempts and time.monotonic() < deadline:
        time.sleep(0.02)
        db.session.rollback()
    return mail.id


def outcome(id: int | None) -> tuple[str, str] | None:
    """A tone and a sentence."""
    if not (id and (mail := db.session.get(Notification, id)) and mail.kind == trial.TEST.name):
        return None
    which, reply = f"The test mail to {mail.to_address}", mail.attempts[-1].detail if mail.attempts else None
    if mail.status == Status.SENT:
        return "good", f"{which} was accepted by the mail server: {reply}"
    if reply or mail.status not in _UNDER_WAY:
        again = " and will be tried again" if mail.is_pending else ""
        return "bad", f"{which} was not sent{again}: {reply or mail.reason}"
    now, sender_id = clock.now(), senders.id_of(mail.id)
    causes = [hold.message for hold in Routing(settings.site(), now).holds_on(sender_id) if hold != NO_URL]
    causes += [missing.detail] if (missing := status.missing_worker(now)) else []
    return "warn", f"{which} has not left yet. {' '.join(causes) or 'Reload this page to see what became of it.'}"
