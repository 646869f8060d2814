"""How much one import may hold."""

from webapp.errors import UserError

BYTES = 30_000_000
ROWS = 200_000
LINES = 1_100_000  # A spreadsheet may write all of its million empty rows.
LINE_LENGTH = 1_000_000
COLUMNS = 500
UNPACKED_BYTES = 250_000_000
CELLS = 4_000_000  # In the rectangle that a sheet fills, since all of it is held in memory.
CALENDAR_BYTES = 10_000_000
CALENDAR_ENTRIES = 10_000
CALENDAR_SECONDS = 60
HORIZON_DAYS = 730
OCCURRENCES = 1000


def check(number: int, most: int, things: str) -> None:
    if number > most:
        raise UserError(f"the file has more than {most:,} {things}; split it into smaller files")


def check_size(size: int, most: int = BYTES) -> None:
    if size > most:
        raise UserError(f"the file is larger than {most // 1_000_000} MB; split it into smaller files")
