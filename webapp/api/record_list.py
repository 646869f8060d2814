"""A body's JSON list of records, parsed a part at a time. Parsed whole, it can take forty times its size."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import count, pairwise
from typing import IO

from flask import abort
from pydantic_core import from_json

from webapp import fields
from webapp.errors import UserError
from webapp.records.apply import Placed

MOST_RECORDS = 10_000
MOST_VALUES = 1_000_000
PART_BYTES = 2**20
_FEW_VALUES = 50_000  # So few are parsed at once, as looking them over first would take longer.
# No valid record comes near either of these.
MOST_TOKENS_IN_A_RECORD = 5000
MOST_TEXT_IN_A_RECORD = 4 * 2**20

_TOKEN = re.compile(rb'"[^"]*"?|[][{},]')
_OBJECT = re.compile(rb"(?:%b)?\s*{" % BOM_UTF8)
_BEYOND_LATIN_1 = re.compile(rb"\\u(?!00)")
_NOT_A_LIST = "the body must be a JSON list of records; put a single one in [ ] too"


class RecordList:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        # With its escaped quotes blanked, a string runs from one quote to the next.
        body = file.read().replace(b"\\\\", b"__").replace(b'\\"', b"__")
        if (values := sum(map(body.count, b",[{"))) > MOST_VALUES:
            abort(413, f"the body may hold at most {MOST_VALUES:,} commas and opening brackets")
        if _OBJECT.match(body):
            raise UserError(_NOT_A_LIST)
        self._start = len(BOM_UTF8) if body.startswith(BOM_UTF8) else 0
        is_small = len(body) <= PART_BYTES and values <= _FEW_VALUES
        self._cuts = [self._start, *(() if is_small else _cuts(body)), len(body)]

    def parts(self) -> Iterator[list[Placed]]:
        numbers = count(1)
        for start, end in pairwise(self._cuts):
            yield [(f"record {next(numbers)}", data) for data in self._parsed(start, end)]

    def _parsed(self, start: int, end: int) -> list[object]:
        """The commas at which the list was cut become this part's brackets."""
        self._file.seek(start)
        text = bytearray(self._file.read(end + 1 - start))
        if start != self._start:
            text[0] = ord("[")
        if end != self._cuts[-1]:
            text[-1] = ord("]")
        try:
            data = from_json(text, allow_inf_nan=False, cache_strings=False)
        except ValueError as error:
            if "recursion limit" in str(error):
                raise UserError("the body is nested more than 200 deep") from None
            raise UserError(f"the body is not JSON{fields.place_in_json(error, self._before(start))}") from None
        if not isinstance(data, list):
            raise UserError(_NOT_A_LIST)
        if not data and len(self._cuts) > 2:
            raise UserError("the body is not JSON: its list starts or ends with a comma")
        _check_number(len(data))
        return data

    def _before(self, start: int) -> bytes:
        self._file.seek(self._start)
        return self._file.read(start - self._start)


def _cuts(body: bytes) -> Iterator[int]:
    """The places of some commas between records, about PART_BYTES apart. Refuses what is too large to be parsed."""
    depth = tokens = text = last_cut = 0
    records = 1
    for token in _TOKEN.finditer(body):
        start, end = token.span()
        sign, tokens = body[start : start + 1], tokens + 1
        if sign == b'"':
            text += _swelling(token[0]) if end - start > 100 else 0
        elif sign != b",":
            depth += 1 if sign in b"[{" else -1
            if not 0 < depth < 300:  # The parser goes no further either.
                break
        elif depth == 1:
            records, tokens, text = records + 1, 0, 0
            if start - last_cut > PART_BYTES:
                yield (last_cut := start)
        if tokens > MOST_TOKENS_IN_A_RECORD or text > MOST_TEXT_IN_A_RECORD:
            if not _is_json_so_far(b"[" + body[last_cut + 1 : start] if last_cut else body[:start]):
                return  # A stray quote has spoiled the count. The parser will stop at it, and say where.
            abort(413, f"record {records} holds more values or text than any type of record takes")
    _check_number(records)


def _check_number(records: int) -> None:
    if records > MOST_RECORDS:
        abort(413, f"a call may hold at most {MOST_RECORDS:,} records, and this has {records:,}")


def _swelling(string: bytes) -> int:
    """With one character beyond Latin-1, Python keeps up to four bytes for each. Base64 has none."""
    return len(string) if not string.isascii() or _BEYOND_LATIN_1.search(string) else 0


def _is_json_so_far(text: bytes) -> bool:
    try:
        from_json(text.removeprefix(BOM_UTF8), cache_strings=False)
    except ValueError as error:
        return str(error).startswith("EOF")
    return True
