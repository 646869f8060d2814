"""The backup file: gzipped JSON, a value a line, whichever database it came from.

    {"postbook": 1, "revision": "0001", "taken_at": "..."}
    {"table": "people", "columns": ["id", "ref"], "last_id": 9}
    [1, "p1"]
    {"sha256": "of all the lines above"}

Every later release must be able to read this.
"""

import gzip
import hashlib
import os
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from webapp.errors import UserError

LONGEST_LINE = 256 * 1024**2
BATCH_ROWS, BATCH_BYTES = 200, 2 * 1024**2  # About the most that a backup or a restore holds at once.


class Header(BaseModel):
    postbook: Literal[1] = 1
    revision: str
    taken_at: datetime


class Section(BaseModel):
    table: str
    columns: list[str]
    last_id: int | None  # The highest id ever given, which may be that of a row since deleted.


def line(heading: Header | Section) -> bytes:
    return heading.model_dump_json().encode() + b"\n"


def write(path: Path, lines: Iterable[bytes]) -> None:
    """The file appears whole or not at all, and only its owner can read it."""
    if path.exists():
        raise UserError(f"{path} exists already; choose a new name")
    digest = hashlib.sha256()
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".postbook-") as folder:
            draft = Path(folder, path.name)
            draft.touch(0o600)
            with draft.open("wb") as file:
                with gzip.GzipFile(fileobj=file, mode="wb", compresslevel=3) as packed:
                    for each in lines:
                        digest.update(each)
                        packed.write(each)
                    packed.write(_last_line(digest.hexdigest()))
                file.flush()
                os.fsync(file.fileno())
            draft.rename(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None


def checked_header(path: Path) -> Header:
    """Reads the whole file, so that a damaged one is refused before anything is done with it."""
    lines = read(path)
    first = next(lines, b"")
    try:
        header = Header.model_validate_json(first)
    except ValidationError:
        raise UserError(f"{path} is not a backup that this Postbook can read") from None
    for _ in lines:
        pass
    return header


def read(path: Path) -> Iterator[bytes]:
    """Every line but the checksum. Raises UserError at the end if that does not match."""
    digest = hashlib.sha256()
    try:
        with gzip.open(path) as file:
            current = file.readline(LONGEST_LINE)
            while following := file.readline(LONGEST_LINE):
                digest.update(current)
                yield current
                current = following
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise UserError(f"{path} is cut short, damaged or not a backup") from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    if current != _last_line(digest.hexdigest()):
        raise UserError(f"{path} is cut short or altered: its checksum does not match")


def _last_line(checksum: str) -> bytes:
    return f'{{"sha256":"{checksum}"}}\n'.encode()
