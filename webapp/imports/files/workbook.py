"""XLSX.

The library holds a whole sheet in memory, so a workbook is first turned into compressed rows of text, by a child
process that loads nothing else.
"""

import io
import marshal
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import partial
from itertools import islice

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from webapp.errors import UserError
from webapp.imports import child, limits
from webapp.imports.files.grid import TOP_ROWS, Grid, Line, is_filled

_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_DAMAGED = (CalamineError, zipfile.BadZipFile, RuntimeError, ValueError)
_CELLS = "cells in a sheet, counting empty ones"
_ROWS_IN_A_BLOCK = 100


def is_workbook(data: bytes) -> bool:
    return data.startswith((_ZIP, _OLD_OFFICE))


@dataclass
class Workbook:
    sheets: list[str]  # All the visible ones.
    blocks: dict[str, list[bytes]]  # The rows of those that were read.
    size: int  # Of the file.

    @property
    def text_size(self) -> int:
        return sum(len(zlib.decompress(block)) for blocks in self.blocks.values() for block in blocks)

    def grids(self) -> Iterator[Grid]:
        for name, blocks in self.blocks.items():
            yield Grid(list(islice(_rows(blocks), TOP_ROWS)), partial(_rows, blocks), partial(_lines, blocks), name)


def read(data: bytes, wanted: str | None) -> Workbook:
    """The sheet that is wanted, or else all that are visible."""
    if data.startswith(_OLD_OFFICE):
        raise UserError("the file is an old Excel workbook or has a password; save it as XLSX without one, or as CSV")
    child.allow_reading(len(data))
    try:
        _check_archive(data)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        names = [name for name in visible if not wanted or name.casefold() == wanted.casefold()]
        if wanted and not names:
            raise UserError(f"there is no sheet {wanted!r}; there are {', '.join(visible)}")
        blocks = {name: list(_blocks(book.get_sheet_by_name(name, load_merged_cells=False))) for name in names}
    except BaseException as error:
        if "Cell limit exceeded" in str(error):  # The library's own limit, which is far above this one.
            limits.check(limits.CELLS + 1, limits.CELLS, _CELLS)
        # A panic in the library's Rust is no Exception, and its class cannot be imported.
        if isinstance(error, _DAMAGED) or type(error).__name__ == "PanicException":
            raise UserError("the file is not a whole XLSX workbook; save it again as XLSX or CSV") from None
        raise
    return Workbook(visible, blocks, len(data))


def _check_archive(data: bytes) -> None:
    parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
    if not any(part.filename.lower().endswith("workbook.xml") for part in parts):
        raise UserError("the file is not an XLSX workbook; save it as XLSX or CSV")
    limits.check(unpacked := sum(part.file_size for part in parts), limits.UNPACKED_BYTES, "bytes when unpacked")
    if unpacked > max(limits.PACKING * len(data), limits.BYTES):
        times = unpacked // len(data)
        raise UserError(f"the file unpacks to {times:,} times its size, as no spreadsheet does; save it again as XLSX")


def _blocks(sheet: CalamineSheet) -> Iterator[bytes]:
    if not sheet.end:
        return
    height, width = (last + 1 for last in sheet.end)
    limits.check(width, limits.COLUMNS, "columns")
    limits.check(height, limits.ROWS, "rows")
    limits.check(height * width, limits.CELLS, _CELLS)
    rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    texts = ([cell if isinstance(cell, str) else _text(cell) for cell in cells] for cells in rows)
    lines = filter(is_filled, enumerate(texts, 1))
    while block := list(islice(lines, _ROWS_IN_A_BLOCK)):
        yield zlib.compress(marshal.dumps(block), 1)


def _rows(blocks: list[bytes]) -> Iterator[Line]:
    for block in blocks:
        yield from marshal.loads(zlib.decompress(block))


def _lines(blocks: list[bytes]) -> Iterator[tuple[int, str]]:
    return ((number, "\t".join(cells)) for number, cells in _rows(blocks))


def _text(cell: object) -> str:
    match cell:
        case float():
            return f"{cell:.15g}"  # As many digits as a spreadsheet keeps, and no ".0".
        case datetime():
            # A formula may leave 14:00 a hair short.
            return (cell + timedelta(seconds=0.5)).isoformat(timespec="seconds")
        case time():
            return _text(datetime.combine(date.min, cell)).partition("T")[2]
        case CellError():
            return cell.value
    return str(cell)
