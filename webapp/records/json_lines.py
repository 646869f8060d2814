"""Reading records from JSON Lines."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TextIO

from pydantic_core import from_json

from webapp import fields
from webapp.db.bulk import InParts
from webapp.errors import UserError
from webapp.records.apply import Placed

LONGEST_LINE = 30_000_000  # Room for a document of 20 MB, in base64.
_PART_LENGTH = 2**21


@contextmanager
def spooled(file: TextIO) -> Iterator[TextIO]:
    """All of the input, read before the database is locked, so that a slow pipe holds nobody up."""
    with tempfile.TemporaryFile("w+", encoding="utf-8") as copy:
        try:
            shutil.copyfileobj(file, copy)
        except UnicodeError:
            raise UserError("the file is not UTF-8 text; save it as UTF-8") from None
        copy.seek(0)
        yield copy


def read(file: TextIO) -> InParts[Placed]:
    """In parts, so that a file of many documents is not in memory all at once."""
    return InParts(_parts(file))


def _parts(file: TextIO) -> Iterator[list[Placed]]:
    part: list[Placed] = []
    length = 0
    for number, line in enumerate(iter(partial(file.readline, LONGEST_LINE + 1), ""), 1):
        if len(line) > LONGEST_LINE:
            raise UserError(f"is longer than {LONGEST_LINE:,} characters", where=f"line {number}")
        if line.strip():
            part.append((f"line {number}", _decoded(line)))
        if (length := length + len(line)) > _PART_LENGTH or len(part) == 1000:
            yield part
            part, length = [], 0
    yield part


def _decoded(line: str) -> object:
    try:
        return from_json(line.strip(), allow_inf_nan=False)
    except ValueError as error:
        return UserError(f"is not JSON{fields.place_in_json(error)}; write one whole record on each line")
