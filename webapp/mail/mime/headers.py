"""Header lines that are 7-bit, folded, and cannot start another header."""

import re
from binascii import b2a_base64
from functools import lru_cache
from urllib.parse import quote

from webapp.errors import UserError

MAX_LINE = 998  # RFC 5322, section 2.1.1
_MAX_NAME = 200
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]+")
_ADDRESS = re.compile(r'([^\s"(),:;<>@\[\\\]]+)@([^\s"(),:;<>@\[\\\]]+)')
_FIELD_NAME = re.compile(r"[A-Za-z][A-Za-z0-9-]{0,59}")
# 39 bytes, cut between characters, keep "Subject: " and an encoded word within 76 columns.
_WORD_BYTES = re.compile(rb".{1,39}(?![\x80-\xbf])")
_FOLD = re.compile(r"(\S.{0,67}(?<! )|\S+)(?: |$)")
_UNFOLDABLE = re.compile(r"  |\S{900}")
_BETWEEN_ITEMS = re.compile(r"(?<=[>,]) +(?=<)")
_STRUCTURED = ("list-", "references", "in-reply-to", "message-id", "content-")
_PRINTABLE = "".join(map(chr, range(32, 127)))


def one_line(value: str) -> str:
    return (value if value.isprintable() else _CONTROLS.sub(" ", value)).strip()


@lru_cache(maxsize=1024)  # Each mail asks three times.
def wire_address(address: str) -> str:
    """The address as SMTP carries it. Only a local part that is not ASCII stays so."""
    match = _ADDRESS.fullmatch(address)
    if not match or not address.isprintable() or len(address) > 254:
        raise UserError(f"{address!r} is not an email address.")
    return address if match[2].isascii() else f"{match[1]}@{_ascii_domain(match[2])}"


@lru_cache(maxsize=1024)
def _ascii_domain(domain: str) -> str:
    import idna

    try:
        return idna.encode(domain, uts46=True).decode()
    except idna.IDNAError as error:
        raise UserError(f"{domain!r} is not a domain name: {error}") from error


def address_header(field: str, name: str, address: str) -> str:
    name, address = one_line(name[:_MAX_NAME]), wire_address(address)
    if not name:
        return f"{field}: {address}\r\n"
    if _is_plain(name):
        escaped = name.replace("\\", "\\\\").replace('"', '\\"')
        return f'{field}: "{escaped}" <{address}>\r\n'
    return f"{field}: {_encoded_words(name)}\r\n <{address}>\r\n"


def header(field: str, value: str) -> str:
    if not _FIELD_NAME.fullmatch(field):
        raise UserError(f"{field!r} is not a header name.")
    value = one_line(value)
    if field.lower().startswith(_STRUCTURED):
        return _structured(field, value)
    if not _is_plain(value) or (len(value) > 68 and _UNFOLDABLE.search(value)):
        value = _encoded_words(value)
    elif len(value) > 68:
        value = "\r\n ".join(_FOLD.findall(value))
    return f"{field}: {value}\r\n"


def _structured(field: str, value: str) -> str:
    """Programs read URLs and message ids as they stand, so these fold only between items."""
    line = f"{field}: {value if value.isascii() else quote(value, safe=_PRINTABLE)}"
    if len(line) > 78 and " <" in value:
        line = _BETWEEN_ITEMS.sub("\r\n ", line)
    if len(line) > MAX_LINE and max(map(len, line.split("\r\n"))) > MAX_LINE:
        raise UserError(f"The {field} header is longer than {MAX_LINE} characters.")
    return line + "\r\n"


def _is_plain(value: str) -> bool:
    return value.isascii() and "=?" not in value


def _encoded_words(value: str) -> str:
    chunks = _WORD_BYTES.findall(value.encode())
    return "\r\n ".join([f"=?utf-8?b?{b2a_base64(chunk, newline=False).decode()}?=" for chunk in chunks])
