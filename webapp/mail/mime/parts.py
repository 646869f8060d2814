"""MIME parts as bytes. They are joined directly, because the email package's generator is many times slower."""

import re
from binascii import b2a_base64, b2a_qp
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import NamedTuple
from urllib.parse import quote

from webapp.mail.mime.headers import MAX_LINE, header, one_line

LINK_REMOVED = "link-removed"
_BOUNDARY = b"=_postbook_"  # Neither quoted-printable nor base64 can produce "=_".
_TEXT_HEAD = b"Content-Type: text/%b; charset=utf-8\r\nContent-Transfer-Encoding: %b\r\n\r\n"
# Composite types may not be base64 (RFC 2045, section 6.4).
_LEAF_TYPE = re.compile(r"(?!message/|multipart/)[\w.+-]+/[\w.+-]+(; ?[\w-]+=[\w.+-]+)*", re.ASCII | re.IGNORECASE)
_BASE64_LINE = re.compile(rb".{1,76}")
_PLAIN_FILENAME = re.compile(r"[\w .()+,-]{1,60}", re.ASCII)


class Attachment(NamedTuple):
    filename: str
    content_type: str  # May carry parameters.
    data: bytes
    content_id: str | None = None  # Makes it an image inside the HTML.


def multipart(subtype: bytes, parts: list[bytes], parameters: bytes = b"") -> bytes:
    head, between, end = _frame(subtype, parameters)
    return between.join([head, *parts]) + end


@cache
def _frame(subtype: bytes, parameters: bytes) -> tuple[bytes, bytes, bytes]:
    boundary = _BOUNDARY + subtype
    head = b'Content-Type: multipart/%b;%b boundary="%b"\r\n' % (subtype, parameters, boundary)
    return head, b"\r\n--%b\r\n" % boundary, b"\r\n--%b--\r\n" % boundary


def text_parts(subtype: bytes, content: str, secrets: Mapping[str, str]) -> tuple[bytes, bytes]:
    """The part with its secrets and without them. The text around them is encoded once."""
    data = content.encode(errors="replace")
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    pieces, tokens = _split(data, secrets)
    if _fits_7bit(data, MAX_LINE - sum(map(len, tokens)) - len(tokens) * len(LINK_REMOVED)):
        head, blank = _TEXT_HEAD % (subtype, b"7bit"), LINK_REMOVED.encode()
    else:
        head, blank = _TEXT_HEAD % (subtype, b"quoted-printable"), LINK_REMOVED.encode() + b"=\n"
        pieces = [*map(_quoted_open, pieces[:-1]), _quoted(pieces[-1])]
        tokens = [*map(_quoted_open, tokens)]
    pieces = [piece.replace(b"\n", b"\r\n") for piece in pieces]
    wire = [head, pieces[0]]
    for token, piece in zip(tokens, pieces[1:], strict=True):
        wire += token.replace(b"\n", b"\r\n"), piece
    return b"".join(wire), head + blank.replace(b"\n", b"\r\n").join(pieces)


def _split(data: bytes, secrets: Mapping[str, str]) -> tuple[list[bytes], list[bytes]]:
    """The text between the placeholders, and the token for each gap."""
    items = [data]
    for placeholder in sorted(secrets, key=len, reverse=True):
        for index in range(len(items) - 1, -1, -2):
            pieces = items[index].split(placeholder.encode())
            spliced = [secrets[placeholder].encode()] * (2 * len(pieces) - 1)
            spliced[::2] = pieces
            items[index : index + 1] = spliced
    return items[::2], items[1::2]


def _fits_7bit(data: bytes, width: int) -> bool:
    if not data.isascii() or b"\0" in data or _BOUNDARY in data:
        return False
    start = 0
    while len(data) - start > width:
        start = data.rfind(b"\n", start, start + max(width, 0) + 1) + 1
        if not start:
            return False
    return True


def _quoted(data: bytes) -> bytes:
    encoded = b2a_qp(data)
    # b2a_qp escapes white space at a line's end without counting the two columns that this adds.
    return encoded.replace(b"=20\n", b"=\n=20\n").replace(b"=09\n", b"=\n=09\n")


def _quoted_open(data: bytes) -> bytes:
    """Ends in a soft line break, so anything may follow. The stand-in letter keeps a column free for it."""
    return _quoted(data + b"x")[:-1] + b"=\n"


def attachment_part(attachment: Attachment) -> bytes:
    """A mailing encodes its file once. Few large ones are remembered, as each takes twice its size and more."""
    return (_large_part if len(attachment.data) > 100_000 else _small_part)(attachment)


def _encoded_part(attachment: Attachment) -> bytes:
    head = _attachment_head(attachment.filename, attachment.content_type, attachment.content_id)
    return head + b"\r\n".join([*_BASE64_LINE.findall(b2a_base64(attachment.data)), b""])


_small_part, _large_part = lru_cache(maxsize=16)(_encoded_part), lru_cache(maxsize=2)(_encoded_part)


@lru_cache(maxsize=64)
def _attachment_head(filename: str, content_type: str, content_id: str | None) -> bytes:
    lines = [
        header("Content-Type", content_type if _LEAF_TYPE.fullmatch(content_type) else "application/octet-stream"),
        "Content-Transfer-Encoding: base64\r\n",
        f"Content-Disposition: {'inline' if content_id else 'attachment'};\r\n {_filename(filename)}\r\n",
        header("Content-ID", f"<{content_id.strip('<>')}>") if content_id else "",
        "\r\n",
    ]
    return "".join(lines).encode()


def _filename(filename: str) -> str:
    name = one_line(filename) or "attachment"
    if _PLAIN_FILENAME.fullmatch(name):
        return f'filename="{name}"'
    # RFC 2231, in sections that keep each line short.
    sections = [quote(name[start : start + 16], safe="") for start in range(0, len(name), 16)]
    if len(sections) == 1:
        return f"filename*=utf-8''{sections[0]}"
    sections[0] = f"utf-8''{sections[0]}"
    return ";\r\n ".join(f"filename*{number}*={section}" for number, section in enumerate(sections))
