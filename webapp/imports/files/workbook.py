"""XLSX."""

import io
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from functools import partial
from itertools import islice
from xml.parsers.expat import ExpatError

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from webapp.errors import UserError
from webapp.imports.files import workbook_size
from webapp.imports.files.grid import TOP_ROWS, Grid, Line, is_filled

_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_DAMAGED = (CalamineError, zipfile.BadZipFile, zlib.error, ExpatError, EOFError, RuntimeError, ValueError)


def is_workbook(data: bytes) -> bool:
    return data.startswith((_ZIP, _OLD_OFFICE))


class Workbook:
    def __init__(self, data: bytes) -> None:
        if data.startswith(_OLD_OFFICE):
            raise UserError(
                "the file is an old Excel workbook or has a password; save it as XLSX without one, or as CSV"
            )
        try:
            workbook_size.check(zipfile.ZipFile(io.BytesIO(data)))
            self._book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        except _DAMAGED:
            raise _damaged() from None
        sheets = [sheet for sheet in self._book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        self.sheets = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]

    def grids(self, wanted: str | None) -> Iterator[Grid]:
        names = [name for name in self.sheets if not wanted or name.casefold() == wanted.casefold()]
        if wanted and not names:
            raise UserError(f"there is no sheet {wanted!r}; there are {', '.join(self.sheets)}")
        for name in names:
            try:
                sheet = self._book.get_sheet_by_name(name, load_merged_cells=False)
            except _DAMAGED:
                raise _damaged() from None
            if sheet.start:
                top = list(islice(filter(is_filled, _rows(sheet)), TOP_ROWS))
                yield Grid(top, partial(_rows, sheet), partial(_lines, sheet), name)


def _damaged() -> UserError:
    return UserError("the file is not a whole XLSX workbook; save it again as XLSX or CSV")


def _rows(sheet: CalamineSheet) -> Iterator[Line]:
    rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    for number, cells in enumerate(rows, 1):
        yield number, [cell if isinstance(cell, str) else _text(cell) for cell in cells]


def _lines(sheet: CalamineSheet) -> Iterator[tuple[int, str]]:
    return ((number, "\t".join(cells)) for number, cells in _rows(sheet))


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
