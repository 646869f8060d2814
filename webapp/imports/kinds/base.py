"""What the kinds share: reading cells, joining rows that repeat, and saying where an error is."""

import re
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator
from typing import Any, ClassVar

from webapp.db import Referenced
from webapp.errors import UserError
from webapp.imports import dates
from webapp.imports.columns import Field
from webapp.imports.files.workbook import Workbook
from webapp.imports.kinds.numbering import refuse_strangers
from webapp.imports.options import Options
from webapp.imports.outcome import SAMPLES, Outcome, Problem
from webapp.imports.reading import Reading
from webapp.imports.table import Row, Table
from webapp.records.apply import Placed

Values = dict[str, Any]
_FORMULA_ERROR = re.compile(r"#(?:N/A|NV|(?:REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC|BEZUG|WERT)!|NAME\?)")


class TableReading(Reading):
    label: ClassVar[str]
    needs: ClassVar[tuple[str, ...]]  # Any one of these permissions.
    fields: ClassVar[tuple[Field, ...]]
    identifying: ClassVar[tuple[str, ...]]  # A file needs a column for one of these.
    # What a ref names, and the fields by which a reader would tell two apart.
    known_by: ClassVar[tuple[type[Referenced], tuple[str, ...]] | None] = None
    date_fields: ClassVar[tuple[str, ...]] = ()
    sources: ClassVar[dict[str, tuple[str, ...]]] = {}  # The other fields that a record's field may come from.

    def __init__(self, data: bytes | Workbook, options: Options, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.options = options
        self.table = Table(data, self.fields, options, outcome)
        self.total = len(self.table.rows)
        self.require_column(*self.identifying)
        self._readers = {field.name: field.read for field in self.fields if field.read}
        self._orders = dates.Orders({row.values.get(name, "") for name in self.date_fields for row in self.table.rows})
        self.each(self.read_cells)
        self.each(self.tidy)
        self._keep_samples()

    def tidy(self, row: Row) -> None:
        """Put together what is spread over columns."""

    @abstractmethod
    def identify(self) -> None:
        """Find the stored thing that each row means, and give the row its ref."""

    @abstractmethod
    def records_of(self, row: Row) -> Iterator[Values]: ...

    def key(self, values: Values) -> Hashable:
        ref: str = values["ref"]
        return ref

    def merge(self, first: Values, later: Values) -> None:
        first |= later

    def records(self) -> Iterator[Placed]:
        if self.known_by and "ref" in self.table.match and self.table.heading("ref").lower() == "id":
            refuse_strangers(self.good_rows(), *self.known_by)
        self.identify()
        for row in self._once_each():
            self.done += 1
            where = f"row {row.number}"
            for record in [row.problem] if row.problem else self.records_of(row):
                yield where, record

    def good_rows(self) -> Iterator[Row]:
        return (row for row in self.table.rows if not row.problem)

    def each(self, step: Callable[[Row], None]) -> None:
        for row in self.good_rows():
            try:
                step(row)
            except UserError as problem:
                row.problem = problem.with_traceback(None)

    def require_column(self, *any_of: str) -> None:
        if self.table.match.keys().isdisjoint(any_of):
            found = ", ".join(column.heading for column in self.outcome.columns[:20])
            raise UserError(f"no column is matched to {' or '.join(any_of)}. The columns are: {found}")

    def explain(self, refusal: UserError) -> Problem:
        """In the file's own terms: its heading for the field, and the value if the message lacks it."""
        problem, field = super().explain(refusal), refusal.field or ""
        if source := next((name for name in (field, *self.sources.get(field, ())) if name in self.table.match), None):
            problem.column = self.table.heading(source)
            number = int((refusal.where or "0").removeprefix("row "))
            value = next((row.values.get(source) for row in self.table.rows if row.number == number), None)
            if isinstance(value, str) and repr(value[:40])[1:-1] not in problem.message:
                problem.message += f" (the cell holds {value[:40]!r})"
        return problem

    def read_cells(self, row: Row) -> None:
        if not row.values:
            raise UserError("has nothing in the matched columns; fill it in or remove it")
        for name, text in row.values.items():
            try:
                if _FORMULA_ERROR.fullmatch(text):
                    raise ValueError(f"{text!r} is a formula's error, not a value")
                if name in self.date_fields:
                    row.values[name] = dates.read(text, self.options.date_order or self._orders.of(text))
                elif name in self._readers:
                    row.values[name] = self._readers[name](text)
            except ValueError as error:
                self.outcome.asks_date_order |= isinstance(error, dates.TwoWays)
                raise UserError(str(error), field=name) from None

    def _keep_samples(self) -> None:
        for row in self.table.rows[:SAMPLES]:
            if not row.problem:
                shown = {each.label: _shown(row.values[each.name]) for each in self.fields if each.name in row.values}
                self.outcome.samples.append({"Row": str(row.number), **shown})

    def _once_each(self) -> list[Row]:
        """Rows for one thing become one, or each import would change it back and forth."""
        first: dict[Hashable, Row] = {}
        kept, repeated = [], []
        for row in self.table.rows:
            if row.problem or (earlier := first.setdefault(self.key(row.values), row)) is row:
                kept.append(row)
            else:
                self.merge(earlier.values, row.values)
                repeated.append(row.number)
        self.outcome.note_rows("Joined with an earlier row for the same thing", repeated)
        self.total = len(kept)
        return kept


def picked(values: Values, *names: str) -> Values:
    return {name: values[name] for name in names if name in values}


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (", ".join(value) if isinstance(value, list) else str(value))[:80]
