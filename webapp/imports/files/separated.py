"""CSV, with commas, semicolons, tabs or bars."""

import csv
import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice

from webapp.errors import UserError
from webapp.imports import limits
from webapp.imports.files.grid import TOP_ROWS, Grid, Line, is_filled

_EXCEL_HINT = re.compile(rb'"?sep=([,;\t|])"?[^\r\n]*', re.IGNORECASE)


def grids(text: bytes) -> Iterator[Grid]:
    """One for each separator. The header shows which is right."""
    if (at := text.find(b"\0")) >= 0:
        raise UserError(
            "holds a NUL character, so this is not CSV text. Save it as CSV or XLSX, or name its encoding",
            where=f"line {len(text[: at + 1].splitlines())}",
        )
    limits.check(max(text.count(b"\n"), text.count(b"\r")), limits.LINES, "lines")
    hint = _EXCEL_HINT.match(text)
    text = text[hint.end() :] if hint else text
    for separator in hint[1].decode() if hint else ",;\t|":
        top = list(islice(filter(is_filled, _rows(text, separator, strict=False)), TOP_ROWS))
        yield Grid(top, partial(_rows, text, separator, strict=True), lambda: enumerate(_lines(text), 1))


def _lines(text: bytes) -> Iterator[str]:
    for line in io.TextIOWrapper(io.BytesIO(text), encoding="utf-8"):
        yield line.rstrip(" \n") + "\n"


def _rows(text: bytes, separator: str, *, strict: bool) -> Iterator[Line]:
    """Strictly, a quotation mark that is never closed is an error. Otherwise it would swallow the rows below."""
    number = 0
    try:
        reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True, strict=strict)
        for number, cells in enumerate(reader, 1):
            yield number, cells if strict else cells[: limits.COLUMNS + 1]
    except csv.Error:
        problem = "has a quotation mark that is not closed where its cell ends, or a cell that is too long"
        if strict or not number:
            raise UserError(problem, where=f"row {number + 1}") from None
