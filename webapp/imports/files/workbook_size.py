"""Measuring a workbook before it is opened. A small file can unpack to gigabytes, or fill two far corners."""

from functools import lru_cache
from xml.parsers import expat
from zipfile import ZipFile

from webapp.errors import UserError
from webapp.imports import limits

_MOST_PARTS = 2000


def check(archive: ZipFile) -> None:
    parts = archive.infolist()
    if not any(part.filename.lower().endswith("workbook.xml") for part in parts):
        raise UserError("the file is not an XLSX workbook; save it as XLSX or CSV")
    limits.check(len(parts), _MOST_PARTS, "parts")
    limits.check(sum(part.file_size for part in parts), limits.UNPACKED_BYTES, "bytes when unpacked")
    for part in parts:
        if part.filename.lower().endswith(".xml"):
            parser = expat.ParserCreate()
            parser.StartElementHandler = _Extent().note
            with archive.open(part) as content:
                while block := content.read(1 << 20):
                    parser.Parse(block)


class _Extent:
    """How far a sheet's values reach. The size that a sheet declares is often wrong."""

    def __init__(self) -> None:
        self.row = self.column = self.rows = self.columns = 0

    def note(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "c":
            if place := attributes.get("r"):
                letters = place.rstrip("0123456789")
                self.row, self.column = int(place[len(letters) :]), _column_number(letters)
            else:
                self.column += 1
        elif tag in ("v", "is") and (self.row > self.rows or self.column > self.columns):
            self.rows, self.columns = max(self.row, self.rows), max(self.column, self.columns)
            limits.check(self.columns, limits.COLUMNS, "columns")
            limits.check(self.rows, limits.ROWS, "rows")
            limits.check(self.rows * self.columns, limits.CELLS, "cells in a sheet, counting empty ones")
        elif tag == "row":
            self.row, self.column = int(attributes.get("r", self.row + 1)), 0


@lru_cache(maxsize=1024)
def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters.upper()[:8])))
