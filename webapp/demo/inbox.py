"""What the local mail server has received: a maildir whose file names sort by time of arrival."""

import secrets
from collections.abc import Iterator
from datetime import UTC, datetime
from email import policy
from email.parser import BytesHeaderParser
from pathlib import Path
from typing import NamedTuple

from webapp import clock

_STAMP = "%Y%m%dT%H%M%S%f"


class Arrival(NamedTuple):
    key: str
    at: datetime
    address: str
    to: str
    subject: str
    message_id: str
    site_url: str  # Where the demo was running, which the mail's links start with.
    data: bytes


class Inbox:
    def __init__(self, folder: Path, site_url: str) -> None:
        self._root, self._site_url = folder / "inbox", site_url
        for part in ("tmp", "new", "cur"):
            (self._root / part).mkdir(parents=True, exist_ok=True)

    def add(self, address: str, data: bytes) -> None:
        key = f"{clock.now():{_STAMP}}-{secrets.token_hex(4)}"
        draft = self._root / "tmp" / key
        draft.write_bytes(f"Delivered-To: {address}\r\nX-Demo-Site: {self._site_url}\r\n".encode() + data)
        draft.rename(self._root / "new" / key)

    def newest_first(self, before: str = "") -> Iterator[Arrival]:
        return (self._read(key) for key in sorted(self._keys(), reverse=True) if not before or key < before)

    def find(self, key: str) -> Arrival | None:
        return self._read(key) if key in self._keys() else None

    def _keys(self) -> list[str]:
        return [path.name for path in (self._root / "new").glob("[0-9]*T*-*")]

    def _read(self, key: str) -> Arrival:
        data = (self._root / "new" / key).read_bytes()
        headers = BytesHeaderParser(policy=policy.default).parsebytes(data.partition(b"\r\n\r\n")[0])
        at = datetime.strptime(key.partition("-")[0], _STAMP).replace(tzinfo=UTC)
        address, to, subject, message_id, site_url = (
            str(headers.get(name, "")) for name in ("Delivered-To", "To", "Subject", "Message-ID", "X-Demo-Site")
        )
        return Arrival(key, at, address, to, subject, message_id, site_url, data)
