"""Previewing and applying a file."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from webapp import records
from webapp.accounts.permissions import Actor
from webapp.errors import UserError
from webapp.imports import calendar, limits
from webapp.imports.kinds import KINDS
from webapp.imports.options import Options
from webapp.imports.outcome import Outcome, Problem
from webapp.imports.reading import Reading
from webapp.records.apply import MOST_ERRORS, Placed

Progress = Callable[[int, int], None]  # Rows done, of so many.
_RECORDS_A_STEP = 1000


class Import:
    """A file, read without touching the database. Preview it or apply it, once."""

    def __init__(self, data: bytes, options: Options, actor: Actor) -> None:
        actor.require(*KINDS[options.kind].needs)
        self._options, self._actor = options, actor
        self.outcome = Outcome()
        self._reading: Reading | None = None
        try:
            self._reading = self._read(data)
        except UserError as refusal:
            self._refuse(refusal)

    @property
    def rows(self) -> int:
        return self._reading.total if self._reading else 0

    def preview(self, progress: Progress | None = None) -> Outcome:
        if reading := self._reading:
            try:
                report = records.preview(_watched(reading, progress), self._actor, notify=self._options.notify)
                self._take(reading, report)
            except UserError as refusal:
                self._refuse(refusal)
        return self.outcome

    def apply(self, progress: Progress | None = None, first: Callable[[], None] | None = None) -> Outcome:
        """All or none. `first` runs in the same transaction, once other changes are held off."""
        if reading := self._reading:
            try:
                with suppress(_RowsRefused), records.changing(self._actor, notify=self._options.notify) as change:
                    if first:
                        first()
                    records.apply_to(change, _watched(reading, progress), on_error=change.report.errors.append)
                    if change.report.errors:
                        raise _RowsRefused
                self._take(reading, change.report)
            except UserError as refusal:
                self._refuse(refusal)
        return self.outcome

    def _read(self, data: bytes) -> Reading:
        limits.check_size(len(data))
        if self._options.event and self._options.kind != "registrations":
            raise UserError("an event can be chosen only for registrations")
        if not calendar.is_calendar(data):
            return KINDS[self._options.kind](data, self._options, self.outcome)
        if self._options.kind != "events":
            raise UserError(f"the file is a calendar, which holds events, not {self._options.kind}")
        return calendar.CalendarReading(data, self._options, self.outcome)

    def _refuse(self, refusal: UserError) -> None:
        self.outcome.problems.append(Problem(where=refusal.where, column=refusal.field, message=refusal.message))

    def _take(self, reading: Reading, report: records.Report) -> None:
        outcome = self.outcome
        # A row's later errors follow from its first.
        firsts = {error.where: error for error in reversed(report.errors)}
        outcome.problems = [reading.explain(error) for error in report.errors if firsts[error.where] is error]
        outcome.more_problems = len(report.errors) >= MOST_ERRORS
        outcome.new = max(0, report.new - reading.new_beside)
        outcome.changed, outcome.unchanged = report.changed, report.unchanged
        outcome.mails, outcome.withheld, outcome.reminders = report.mails, report.withheld, report.reminders
        if self._options.kind == "events":
            outcome.note_number("Added along with the events", reading.new_beside, "venue")
        outcome.notes += report.warnings


class _RowsRefused(Exception):
    """Rolls the transaction back."""


def _watched(reading: Reading, progress: Progress | None) -> Iterator[Placed]:
    for count, record in enumerate(reading.records()):
        if progress and count % _RECORDS_A_STEP == 0:
            progress(reading.done, reading.total)
        yield record
    if progress:
        progress(reading.total, reading.total)
