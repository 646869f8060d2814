"""What an import found and did, in a form that can be stored and shown."""

from pydantic import BaseModel, Field

from webapp.errors import UserError
from webapp.imports.options import IGNORE
from webapp.words import plural

SAMPLES = 8


class Column(BaseModel):
    heading: str
    field: str = IGNORE
    examples: list[str] = Field(default_factory=list)


class Problem(BaseModel):
    where: str | None = None
    column: str | None = None
    message: str

    def __str__(self) -> str:
        return str(UserError(self.message, field=self.column, where=self.where))


class Outcome(BaseModel):
    event: str | None = None  # The ref of the event that was chosen for every row.
    encoding: str | None = None
    sheet: str | None = None
    sheets: list[str] = Field(default_factory=list)
    columns: list[Column] = Field(default_factory=list)
    samples: list[dict[str, str]] = Field(default_factory=list)  # The first rows, as they were understood.
    notes: list[str] = Field(default_factory=list)
    problems: list[Problem] = Field(default_factory=list)
    more_problems: bool = False
    asks_date_order: bool = False
    new: int = 0
    changed: int = 0
    unchanged: int = 0
    mails: int = 0
    withheld: int = 0
    reminders: int = 0

    @property
    def ignored(self) -> list[str]:
        return [column.heading for column in self.columns if column.field == IGNORE and column.examples]

    def note_rows(self, what: str, numbers: list[int]) -> None:
        if numbers:
            shown = ", ".join(map(str, numbers[:5])) + (f" and {len(numbers) - 5:,} more" if len(numbers) > 5 else "")
            self.notes.append(f"{what}: {'row' if len(numbers) == 1 else 'rows'} {shown}.")

    def note_number(self, what: str, number: int, one: str, many: str = "") -> None:
        if number:
            self.notes.append(f"{what}: {plural(number, one, many)}.")
