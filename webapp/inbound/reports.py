"""Reads what comes back later: delivery status reports (RFC 3464, 6533) and complaints (RFC 5965)."""

import re
from dataclasses import dataclass
from email import message_from_bytes
from email.message import Message
from email.parser import HeaderParser
from enum import StrEnum
from typing import Any, TypeVar

from webapp.errors import UserError
from webapp.transports.base import Cause, printable
from webapp.transports.causes import find_cause

T = TypeVar("T")
LARGEST_REPORT = 2 * 1024 * 1024
MOST_LINES = 50_000
MOST_PARTS = 100
DEEPEST = 10
LONGEST_HEADER = 1000
MOST_RECIPIENTS = 100
LONGEST_FIELD = 2000
RETURNED = ("rfc822", "global", "rfc822-headers", "global-headers")
NOT_COMPLAINTS = ("not-spam", "auth-failure")  # RFC 6430 and 6591 use the same form.
MESSAGE_ID = re.compile(r"<[^<>\s]{1,250}>")
STATUS = re.compile(r"[245]\.\d{1,3}\.\d{1,3}")
REPLY_CODES = re.compile(rf"(?:([45]\d\d)[ -])?#?({STATUS.pattern})?")
ESCAPED = re.compile(r"\\x\{(10[0-9A-F]{4}|[0-9A-F]{2,5})\}", re.IGNORECASE)


class _Part(Message):
    depth = 0

    def attach(self, payload: Any) -> None:
        payload.depth = self.depth + 1
        if payload.depth > DEEPEST:
            raise UserError(f"The report's parts are nested more than {DEEPEST} deep.")
        super().attach(payload)
        if len(self.get_payload()) > MOST_PARTS:
            raise UserError(f"The report has more than {MOST_PARTS} parts.")

    def set_raw(self, name: str, value: str) -> None:
        # The library takes quadratic time over a long list of parameters.
        super().set_raw(name, value[:LONGEST_HEADER] if name.lower() == "content-type" else value)

    def get_content_type(self) -> str:
        """An enclosed message stays bytes: it may be in base64, and a report inside it is not this report."""
        return super().get_content_type().replace("message/", "enclosed/")


def split(data: bytes) -> tuple[Message, dict[str, str]]:
    """The outer message, and the text of the first part of each subtype, such as "delivery-status"."""
    if len(data) > LARGEST_REPORT or max(data.count(b"\n"), data.count(b"\r")) > MOST_LINES:
        raise UserError(f"A report may have at most {LARGEST_REPORT // 1024**2} MB and {MOST_LINES:,} lines.")
    try:
        message = message_from_bytes(data, _Part)
    except (ValueError, TypeError):  # From broken RFC 2231 parameters.
        raise UserError("The report's Content-Type cannot be read.") from None
    parts: dict[str, str] = {}
    for part in message.walk():
        if isinstance(content := part.get_payload(decode=True), bytes):
            parts.setdefault(part.get_content_subtype(), content.decode(errors="replace").replace("\r\n", "\n"))
    return message, parts


class Kind(StrEnum):
    BOUNCE = "bounce"
    DELAYED = "delayed"
    DELIVERED = "delivered"
    COMPLAINT = "complaint"


ACTIONS = {
    "failed": Kind.BOUNCE,
    "delayed": Kind.DELAYED,
    "delivered": Kind.DELIVERED,
    "relayed": Kind.DELIVERED,
    "expanded": Kind.DELIVERED,
}


@dataclass(frozen=True, slots=True)
class Recipient:
    address: str  # As it was first given, before any forwarding. Empty if a complaint withholds it.
    kind: Kind
    status: str  # Such as 5.1.1. Empty for a complaint.
    diagnostic: str
    cause: Cause | None  # For a bounce or a delay.


@dataclass(frozen=True, slots=True)
class Report:
    message_id: str | None  # Of the mail that it is about, with its angle brackets.
    recipients: tuple[Recipient, ...]


def read_report(data: bytes) -> Report:
    message, parts = split(data)
    returned = _fields(next((parts[name] for name in RETURNED if name in parts), ""))
    if "feedback-report" in parts:
        recipients = _complaints(_fields(parts["feedback-report"]), returned)
    elif status := parts.get("delivery-status") or parts.get("global-delivery-status"):
        blocks = [_fields(block) for block in re.split(r"\n[ \t]*\n", status) if block.strip()]
        recipients = [_outcome(block) for block in _few([block for block in blocks if "Action" in block])]
    else:
        raise UserError("This is not a delivery status report or a complaint: it has no part that a program can read.")
    if not recipients:
        raise UserError("The report names no recipient.")
    return Report(_message_id(message, returned), tuple(recipients))


def _fields(text: str) -> Message:
    return HeaderParser().parsestr(text.lstrip("\n").partition("\n\n")[0])


def _line(value: object) -> str:
    return " ".join(printable(str(value or "")[:LONGEST_FIELD].encode(errors="replace")).split())


def _word(value: object) -> str:
    return re.split(r"[ (]", _line(value).lower())[0]


def _few(recipients: list[T]) -> list[T]:
    if len(recipients) > MOST_RECIPIENTS:
        raise UserError(f"The report names more than {MOST_RECIPIENTS} recipients.")
    return recipients


def _message_id(message: Message, returned: Message) -> str | None:
    for value in (returned["Message-ID"], message["In-Reply-To"], str(message["References"])[-LONGEST_FIELD:]):
        if found := MESSAGE_ID.findall(_line(value)):
            return str(found[-1])
    return None


def _address(value: object) -> str:
    text = ESCAPED.sub(lambda found: chr(int(found[1], 16)), _line(value))
    addresses = [word for word in re.split(r"[\s<>;,()]", _line(text)) if "@" in word]
    return addresses[-1] if addresses else ""


def _outcome(block: Message) -> Recipient:
    action = _word(block["Action"])
    if action not in ACTIONS:
        raise UserError(f"The report's action is not one of {', '.join(ACTIONS)}.")
    address = _address(block["Original-Recipient"]) or _address(block["Final-Recipient"])
    status = "".join(STATUS.findall(_line(block["Status"]))[:1])
    diagnostic = re.sub(r"^[\w-]+ ?; ?", "", _line(block["Diagnostic-Code"]))
    kind = ACTIONS[action]
    return Recipient(address, kind, status, diagnostic or action, _cause(kind, status, diagnostic))


def _cause(kind: Kind, status: str, diagnostic: str) -> Cause | None:
    """The refusing server's own codes count for more than the reporter's summary of them."""
    if kind is Kind.DELIVERED:
        return None
    code, enhanced = REPLY_CODES.findall(diagnostic)[0]
    temporary = kind is Kind.DELAYED or (code or status).startswith("4")
    reply = f"{450 if temporary else code or 550} {enhanced or status} {diagnostic}"
    return find_cause(reply, about_recipient=True) or (Cause.DEFERRED if temporary else Cause.RECIPIENT_REFUSED)


def _complaints(feedback: Message, returned: Message) -> list[Recipient]:
    about = _word(feedback["Feedback-Type"])
    if not about or about in NOT_COMPLAINTS:
        raise UserError(f"This feedback is not a complaint: its type is {about or 'missing'}.")
    named = _few(feedback.get_all("Original-Rcpt-To", [returned["To"]]))
    return [Recipient(_address(value), Kind.COMPLAINT, "", about, None) for value in named]
