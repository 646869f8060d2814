"""A stored message, taken apart to be shown in a page."""

import re
import threading
from base64 import b64encode
from dataclasses import dataclass
from email import message_from_bytes, policy
from email.message import MIMEPart
from typing import NamedTuple

_CID_SOURCE = re.compile(r'src="cid:([^"]+)"')
_reading_a_large_one = threading.Lock()


class AttachedFile(NamedTuple):
    name: str
    size: int


@dataclass(frozen=True, slots=True)
class Shown:
    headers: list[tuple[str, str]]
    subject: str
    text: str
    html: str  # A whole document, for a sandboxed frame. Its images are data: URIs.
    attachments: list[AttachedFile]


def read_message(data: bytes) -> Shown:
    if len(data) < 500_000:
        return _read(data)
    # Parsing takes ten times the message's size. It waits for nothing, so threads lose no time by taking turns.
    with _reading_a_large_one:
        return _read(data)


def _read(data: bytes) -> Shown:
    message = message_from_bytes(data, policy=policy.default)
    images, files = {}, []
    for part in message.walk():
        content = part.get_payload(decode=True)
        if not isinstance(content, bytes):
            continue
        if content_id := part["Content-ID"]:
            images[content_id.strip("<>")] = (
                f'src="data:{part.get_content_type()};base64,{b64encode(content).decode()}"'
            )
        elif part.is_attachment():
            files.append(AttachedFile(part.get_filename(""), len(content)))
    return Shown(
        headers=[(name, str(value)) for name, value in message.items()],
        subject=str(message.get("Subject", "")),
        text=_content(message.get_body(("plain",))),
        html=_CID_SOURCE.sub(lambda source: images.get(source[1], source[0]), _content(message.get_body(("html",)))),
        attachments=files,
    )


def _content(part: MIMEPart | None) -> str:
    return "" if part is None else str(part.get_content()).replace("\r\n", "\n")
