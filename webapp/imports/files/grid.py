"""What every table's file is read into."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

Line = tuple[int, list[str]]  # A row's number in its file, and its cells.


class Grid(NamedTuple):
    """One way to read a file as rows: a sheet of a workbook, or a text split at one separator."""

    top: list[Line]  # The first rows that are not empty, among which the header is.
    rows: Callable[[], Iterable[Line]]
    lines: Callable[[], Iterable[tuple[int, str]]]  # Each row as one text, for a list with no header.
    sheet: str | None = None


TOP_ROWS = 30


def is_filled(line: Line) -> bool:
    return bool("".join(line[1]).strip())
