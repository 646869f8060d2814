"""A whole message as the bytes that go to the server, and as the bytes that are kept."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from email.utils import format_datetime
from functools import lru_cache
from typing import NamedTuple

from webapp.errors import UserError
from webapp.mail.mime.headers import address_header, header, wire_address
from webapp.mail.mime.parts import LINK_REMOVED, Attachment, attachment_part, multipart, text_parts

__all__ = ["LINK_REMOVED", "Attachment", "Mailbox", "build_pair", "wire_address"]

_TOKEN = re.compile(r"[A-Za-z0-9_.-]+")
_OWN_HEADERS = re.compile(r"from|to|b?cc|reply-to|subject|date|message-id|mime-version|content-t.*", re.IGNORECASE)


class Mailbox(NamedTuple):
    name: str
    address: str


def build_pair(
    *,
    sender: Mailbox,
    recipient: Mailbox,
    reply_to: str | None,
    subject: str,
    text: str,
    html: str,
    message_id: str,
    date: datetime,
    headers: Mapping[str, str],
    attachments: Sequence[Attachment],
    secrets: Mapping[str, str],
) -> tuple[bytes, bytes]:
    """The bytes to send and the bytes to keep.

    `secrets` maps a random placeholder to the token of a personal link. Templates only ever see the placeholder, so
    none can disguise a token. In the subject, text, HTML and headers it becomes the token in the first result and
    `link-removed` in the second.
    """
    if not all(map(_TOKEN.fullmatch, (*secrets, *secrets.values()))):
        raise ValueError("Placeholders and tokens consist of letters, digits, '_', '.' and '-'.")
    common = (
        f"{_origin(sender, reply_to, tuple(headers))}{address_header('To', *recipient)}"
        f"Date: {_spelled(date, date.utcoffset())}\r\n{header('Message-ID', '<' + message_id.strip('<>') + '>')}"
    )
    wire_head, stored_head = _headers({"Subject": subject, **headers}, secrets)
    wire_text, stored_text = text_parts(b"plain", text, secrets)
    wire_html, stored_html = text_parts(b"html", html, secrets)
    images = [attachment_part(each) for each in attachments if each.content_id]
    files = [attachment_part(each) for each in attachments if not each.content_id]
    wire = (common + wire_head).encode() + _body(wire_text, wire_html, images, files)
    if not secrets:
        return wire, wire
    return wire, (common + stored_head).encode() + _body(stored_text, stored_html, images, files)


@lru_cache(maxsize=64)
def _origin(sender: Mailbox, reply_to: str | None, extra_fields: tuple[str, ...]) -> str:
    """The headers that a whole mailing shares."""
    if taken := next(filter(_OWN_HEADERS.fullmatch, extra_fields), None):
        raise UserError(f"{taken} cannot be added as an extra header.")
    lines = ["MIME-Version: 1.0\r\n", address_header("From", *sender)]
    if reply_to:
        lines.append(address_header("Reply-To", "", reply_to))
    if "auto-submitted" not in map(str.lower, extra_fields):
        lines.append("Auto-Submitted: auto-generated\r\n")
    return "".join(lines)


@lru_cache(maxsize=1)
def _spelled(date: datetime, _offset: timedelta | None) -> str:
    """The offset is in the key because one moment compares equal in every zone."""
    return format_datetime(date)


_repeated_header = lru_cache(maxsize=256)(header)


def _headers(fields: Mapping[str, str], secrets: Mapping[str, str]) -> tuple[str, str]:
    wire = stored = ""
    placeholders = sorted(secrets, key=len, reverse=True)
    for field, value in fields.items():
        blanked = value
        for placeholder in placeholders:
            value = value.replace(placeholder, secrets[placeholder])
            blanked = blanked.replace(placeholder, LINK_REMOVED)
        line = _repeated_header(field, blanked)
        stored += line
        wire += line if value == blanked else header(field, value)
    return wire, stored


def _body(text: bytes, html: bytes, images: list[bytes], files: list[bytes]) -> bytes:
    if images:
        html = multipart(b"related", [html, *images], b' type="text/html";\r\n')
    body = multipart(b"alternative", [text, html])
    return multipart(b"mixed", [body, *files]) if files else body
