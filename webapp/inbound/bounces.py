"""Bounces, delays and complaints that come back after the mail server has accepted a mail."""

from dataclasses import dataclass

from sqlalchemy import select, update

from webapp import clock, settings
from webapp.db import db
from webapp.db.bulk import insert_many
from webapp.inbound.reports import Kind, Recipient, read_report
from webapp.mail.mime.message import wire_address
from webapp.outbox import replies, suppressions
from webapp.outbox.composing import message_ids
from webapp.outbox.models import DeliveryEvent, DeliveryType, Notification, Outcome, Status
from webapp.transports.base import Cause

TYPES = {Kind.BOUNCE: DeliveryType.BOUNCED, Kind.COMPLAINT: DeliveryType.COMPLAINED, Kind.DELAYED: DeliveryType.DELAYED}
SOURCE = "report"  # It came as a mail.
MOST_EVENTS = 20  # Past this, only a report that suppresses the recipient adds one.


@dataclass
class Accepted:
    notification_id: int | None = None  # None if the report is about no mail that went from here.
    noted: int = 0
    suppressed: str | None = None

    @property
    def summary(self) -> str:
        if self.notification_id is None:
            return "The report is about no mail that Postbook sent and still holds. Nothing was changed."
        if not self.noted:
            return f"The report says nothing new about notification {self.notification_id}."
        suppressed = f" {self.suppressed} is on the suppression list." if self.suppressed else ""
        return f"Noted on notification {self.notification_id}.{suppressed}"


def accept(data: bytes) -> Accepted:
    """Record a report, and commit. Raises UserError if it is not a report. A repeat changes nothing."""
    report = read_report(data)
    mail = message_ids.find(report.message_id or "")
    if mail is None or not mail.to_address or not _went_out(mail):
        return Accepted()
    # Holds the row, so that two copies of a report that arrive together are noted once.
    db.session.execute(update(Notification).where(Notification.id == mail.id).values(kind=Notification.kind))
    accepted = Accepted(mail.id)
    for recipient in report.recipients:
        if recipient.kind in TYPES:
            _record(recipient, mail, accepted)
    db.session.commit()
    return accepted


def _went_out(mail: Notification) -> bool:
    return mail.status == Status.SENT or mail.unconfirmed > 0 or mail.handed_over_at is not None


def _record(recipient: Recipient, mail: Notification, accepted: Accepted) -> None:
    about, address = _named(recipient, mail)
    text = replies.blanked(_text(recipient, about), settings.site())
    suppresses = about is mail and (recipient.kind == Kind.COMPLAINT or _is_unknown_mailbox(recipient))
    noted_on, attempt = about or mail, _attempt_of(recipient, about or mail, address)
    known = select(DeliveryEvent.text, DeliveryEvent.attempt).where(DeliveryEvent.notification_id == noted_on.id)
    earlier = db.session.execute(known).all()
    if (text, attempt) in earlier or (len(earlier) >= MOST_EVENTS and (not suppresses or _is_suppressed(address))):
        return
    event = {"attempt": attempt, "type": TYPES[recipient.kind], "at": clock.now(), "source": SOURCE, "text": text}
    insert_many(DeliveryEvent, [{"notification_id": noted_on.id, **event}])
    accepted.noted += 1
    if noted_on.chain_id and recipient.kind == Kind.BOUNCE:
        # Whoever dismissed a failed further copy believed that this one had arrived.
        others = (Notification.chain_id == noted_on.chain_id, Notification.id != noted_on.id)
        db.session.execute(update(Notification).where(*others).values(dismissed_at=None))
    if noted_on is not mail:
        noted_on.reason = text  # All that is shown of a BCC copy is its status and reason.
    if suppresses:
        reason = replies.for_anyone(text, recipient.cause or "reported as unwanted", mail.id, mail.permission)
        suppressions.suppress(address, reason, mail.id, unknown_mailbox=recipient.kind == Kind.BOUNCE)
        accepted.suppressed = address


def _named(recipient: Recipient, mail: Notification) -> tuple[Notification | None, str]:
    """The mail, or its BCC copy, that went to the report's address, and that address as it is stored.

    A copy carries its original's Message-ID.
    """
    if not recipient.address and recipient.kind == Kind.COMPLAINT and not mail.bcc_copies:
        return mail, mail.to_address or ""
    for candidate in (mail, *mail.bcc_copies):
        unconfirmed = (one.to_address for one in candidate.attempts if one.outcome == Outcome.UNCONFIRMED)
        for address in filter(None, (candidate.to_address, *unconfirmed)):
            if recipient.address.lower() in (address.lower(), wire_address(address).lower()):
                return candidate, address
    return None, ""


def _attempt_of(recipient: Recipient, mail: Notification, address: str) -> int:
    """A bounce from an address that the mail never had is taken for its own, since the mail may have been forwarded."""
    is_own = address == mail.to_address if address else recipient.kind != Kind.COMPLAINT
    return mail.attempts_used + (mail.handed_over_at is not None) if is_own else 0


def _is_unknown_mailbox(recipient: Recipient) -> bool:
    return recipient.kind == Kind.BOUNCE and recipient.cause == Cause.UNKNOWN_MAILBOX


def _is_suppressed(address: str) -> bool:
    return any(entry.scope == suppressions.Scope.SUPPRESSED for entry in suppressions.find([address]).get(address, []))


def _text(recipient: Recipient, about: Notification | None) -> str:
    what = {
        Kind.BOUNCE: f"Bounced ({recipient.cause})",
        Kind.DELAYED: f"Delayed, and the server is still trying ({recipient.cause})",
        Kind.COMPLAINT: "Reported as unwanted",
    }[recipient.kind]
    if about:
        return f"{what}: {recipient.diagnostic}"
    named = recipient.address or "no address"
    return f"{what}: {recipient.diagnostic}. The report names {named}, not the recipient, so nothing is suppressed."
