"""What the writer and the checker of a bundle agree on."""

import hashlib
from typing import IO

from pydantic import BaseModel, Field

MANIFEST, SIGNATURE, PUBLIC_KEY, REPORT = "manifest.json", "manifest.sig", "public-key.pem", "report.html"
FORMAT = "postbook-bundle/1"
MOST_MAILS = 2000
MOST_BYTES = 500 * 2**20  # Of all members, unpacked.
SEAL_LENGTH = 128
_BLOCK = 2**20


class Member(BaseModel):
    size: int = Field(ge=0)
    sha256: str


class Manifest(BaseModel):
    format: str
    site: str
    about: str
    made_at: str
    made_by: str
    notifications: int
    withheld: int
    files: dict[str, Member]


def sealed_part(file: IO[bytes]) -> bytes:
    """What the seal signs: every byte before it. The seal is the ZIP's comment, and so the end of the file.

    Leaves the file at the seal.
    """
    left, digest = file.seek(0, 2) - SEAL_LENGTH, hashlib.sha256()
    file.seek(0)
    while left > 0 and (block := file.read(min(left, _BLOCK))):
        digest.update(block)
        left -= len(block)
    return f"{FORMAT} seal {digest.hexdigest()}".encode()
