"""Bounces, delays and complaints that come back after the mail server has accepted a mail."""

from dataclasses import dataclass

from sqlalchemy import select, update

from webapp import clock, settings
from webapp.db import db
from webapp.mail.delivery import Cause
from webapp.mail.message import wire_address
from webapp.mail.reports import Kind, Recipient, read_report
from webapp.outbox import blocks, message_ids, notes, replies
from webapp.outbox.models import Note, Notification, Status

NOTE_KINDS = {Kind.BOUNCE: "bounce", Kind.COMPLAINT: "complaint", Kind.DELAYED: "delay"}
MOST_NOTES = 20  # Past this, only a report that suppresses the recipient adds one.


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
    """Record a report, and commit. Raises Refused if it is not a report. A repeat changes nothing."""
    report = read_report(data)
    mail = message_ids.find(report.message_id or "")
    if mail is None or not mail.to_address or not _went_out(mail):
        return Accepted()
    # Holds the row, so that two copies of a report that arrive together are noted once.
    db.session.execute(update(Notification).where(Notification.id == mail.id).values(kind=Notification.kind))
    accepted = Accepted(mail.id)
    for recipient in report.recipients:
        if recipient.kind in NOTE_KINDS:
            _record(recipient, mail, accepted)
    db.session.commit()
    return accepted


def _went_out(mail: Notification) -> bool:
    return mail.status == Status.SENT or mail.unconfirmed > 0 or mail.handed_over_at is not None


def _record(recipient: Recipient, mail: Notification, accepted: Accepted) -> None:
    about = _named(recipient, mail)
    address, text = mail.to_address or "", replies.blanked(_text(recipient, about), settings.site())
    suppresses = about is mail and (recipient.kind == Kind.COMPLAINT or _is_unknown_mailbox(recipient))
    noted_on = about or mail
    earlier = db.session.scalars(select(Note.text).where(Note.notification_id == noted_on.id)).all()
    if text in earlier or (len(earlier) >= MOST_NOTES and (not suppresses or _is_suppressed(address))):
        return
    notes.add(noted_on.id, NOTE_KINDS[recipient.kind], text, clock.now())
    accepted.noted += 1
    if noted_on is not mail:
        noted_on.reason = text  # All that is shown of a BCC copy is its status and reason.
    if suppresses:
        blocks.block(address, blocks.Scope.SUPPRESSED, text, mail.id)
        accepted.suppressed = address


def _named(recipient: Recipient, mail: Notification) -> Notification | None:
    """The mail, or its BCC copy, that went to this address. A copy carries its original's Message-ID."""
    if not recipient.address and recipient.kind == Kind.COMPLAINT:
        return None if mail.bcc_copies else mail
    for candidate in (mail, *mail.bcc_copies):
        address = candidate.to_address
        if address and recipient.address.lower() in (address.lower(), wire_address(address).lower()):
            return candidate
    return None


def _is_unknown_mailbox(recipient: Recipient) -> bool:
    return recipient.kind == Kind.BOUNCE and recipient.cause == Cause.UNKNOWN_MAILBOX


def _is_suppressed(address: str) -> bool:
    return any(entry.scope == blocks.Scope.SUPPRESSED for entry in blocks.find([address]).get(address, []))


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
