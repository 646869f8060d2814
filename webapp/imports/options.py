"""What the user says about a file."""

from typing import Literal

from pydantic import BaseModel, Field

DateOrder = Literal["day-first", "month-first"]
IGNORE = "ignore"


class Options(BaseModel):
    kind: str
    notify: bool = False
    event: str | None = None  # The ref of the one event that a list of attendees is for.
    date_order: DateOrder | None = None
    columns: dict[str, str] = Field(default_factory=dict)  # From a heading or a number to a field, or IGNORE.
    sheet: str | None = None
    encoding: str | None = None
