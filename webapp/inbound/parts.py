"""Splits mail from outside into its parts, within limits."""

from email import message_from_bytes
from email.message import Message
from typing import Any

from webapp.errors import UserError

LARGEST_REPORT = 2 * 1024 * 1024
MOST_LINES = 50_000
MOST_PARTS = 100
DEEPEST = 10
LONGEST_HEADER = 1000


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
