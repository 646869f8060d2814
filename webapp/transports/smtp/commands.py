"""An envelope as SMTP commands and as the bytes of DATA."""

import re

from webapp.transports.base import Cause, Disposition, Envelope, Result
from webapp.transports.smtp.connection import Connection

UNSAFE = re.compile(r"[\x00-\x1f\x7f<>\ud800-\udfff]")
_LEADING_DOT = re.compile(rb"\n\.")  # Twice as fast as `bytes.replace`, which is slow to find two bytes.


def commands(connection: Connection, envelope: Envelope) -> tuple[bytes, bytes, bytes] | Result:
    """MAIL, RCPT and DATA, or the reason why this server cannot be given the mail."""
    sender, recipient, data, offered = envelope.sender, envelope.recipient, envelope.data, connection.extensions
    if UNSAFE.search(sender):
        return Result(Disposition.ACCOUNT, f"The sender {sender!r} is not an address.", Cause.SENDER)
    if not recipient or UNSAFE.search(recipient):
        return Result(Disposition.PERMANENT, f"The recipient {recipient!r} is not an address.", Cause.RECIPIENT_REFUSED)
    if 0 < connection.largest_message < len(data):
        detail = f"The message has {len(data)} bytes and the server takes {connection.largest_message}."
        return Result(Disposition.PERMANENT, detail, Cause.TOO_LARGE)
    options = f" SIZE={len(data)}" if "size" in offered else ""
    for extension, option in _needs(envelope):
        if extension.lower() not in offered:
            if not sender.isascii():
                return Result(Disposition.ACCOUNT, f"The sender {sender} needs {extension}: not offered.", Cause.SENDER)
            detail = f"This mail needs {extension}, which the server does not offer."
            return Result(Disposition.PERMANENT, detail, Cause.NEEDS_SMTPUTF8)
        options += option
    return f"MAIL FROM:<{sender}>{options}\r\n".encode(), f"RCPT TO:<{recipient}>\r\n".encode(), b"DATA\r\n"


def _needs(envelope: Envelope) -> list[tuple[str, str]]:
    eight_bit = not envelope.data.isascii()
    needs = [("8BITMIME", " BODY=8BITMIME")] if eight_bit else []
    utf8_headers = eight_bit and not envelope.data.partition(b"\r\n\r\n")[0].isascii()
    if utf8_headers or not (envelope.sender.isascii() and envelope.recipient.isascii()):
        needs.insert(0, ("SMTPUTF8", " SMTPUTF8"))
    return needs


def dotted(data: bytes) -> bytes:
    """RFC 5321 4.5.2. A dot after a bare line feed is doubled too, as some servers take that for a line end."""
    start = b"." if data.startswith(b".") else b""
    end = b".\r\n" if data.endswith(b"\r\n") else b"\r\n.\r\n"
    return b"".join((start, _LEADING_DOT.sub(b"\n..", data), end))
