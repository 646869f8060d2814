"""Names and addresses with no header, as they are pasted from a mail or a spreadsheet."""

import re
from collections.abc import Iterable, Iterator

from webapp.errors import UserError
from webapp.imports import cells
from webapp.imports.files.grid import Line

HEADINGS = ["Name", "Email", "Status", "Other text"]
ADDRESS = re.compile(r"""(?<![^\s<(\[,;:|"'])[^\s<>()\[\],;:|"'@][^\s<>()\[\],;:|"@]{0,64}@[^\s<>()\[\],;|"']+""")
_AROUND = " \t\n\xa0<>()[],;:|\"'-–•"
_BETWEEN = re.compile(r'"?\s*[,;\t|][\s,;|]*"?')
_LEAD = re.compile(r"^(?:\d+[.)]?[\s,;]+|(?:to|cc|bcc):)|mailto:$", re.IGNORECASE)
_LONGEST_NAME = 500


def rows(lines: Iterable[tuple[int, str]]) -> Iterator[Line]:
    for number, line in lines:
        found, start = list(ADDRESS.finditer(line)), 0
        if not found:
            yield number, ["", line.strip(_AROUND), "", ""]
        for address in found:
            name = _LEAD.sub("", line[start : address.start()].lstrip()).strip(_AROUND)
            start = address.end()
            rest = line[start:].strip(_AROUND) if address is found[-1] else ""
            status, rest = (rest, "") if cells.is_booking(rest) else ("", rest)
            if not name and len(found) == 1:
                name, rest = rest, ""
            yield number, [_name(name, number), address[0], status, rest]


def _name(text: str, number: int) -> str:
    parts = _BETWEEN.split(text[:_LONGEST_NAME])
    if len(parts) > 2 or (len(parts) == 2 and cells.is_booking(parts[1])):
        problem = f"{text[:80]!r} is more than a name. Add a first row that names the columns"
        raise UserError(problem, where=f"row {number}")
    return " ".join(parts) if ", " not in text else text
