"""`postbook import`."""  # noqa: N999 (a command lives in the module of its name)

import sys
from typing import Any, BinaryIO

import click

from webapp.accounts.permissions import COMMAND_LINE
from webapp.cli.context import opened
from webapp.errors import UserError
from webapp.imports import limits
from webapp.imports.kinds import KINDS
from webapp.imports.options import IGNORE, Options
from webapp.imports.outcome import Outcome
from webapp.imports.run import Import
from webapp.records import Report


def _matches(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in match for match in given):
        raise click.BadParameter("write HEADING=FIELD, such as 'Work mail=email'")
    return {heading: field.strip().lower() for heading, _, field in (match.rpartition("=") for match in given)}


@click.command("import")
@click.argument("kind", type=click.Choice(list(KINDS), case_sensitive=False), metavar="KIND")
@click.argument("file", type=click.File("rb"))
@click.option("--notify", is_flag=True, help="Send the immediate mail that the changes cause.")
@click.option("--preview", "--dry-run", is_flag=True, help="Say what would happen, and change nothing.")
@click.option("--event", metavar="REF", help="Book everyone in the file onto this event (its ref or title).")
@click.option("--date-order", type=click.Choice(["day-first", "month-first"]), help="How to read 03/05/2027.")
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="HEADING=FIELD",
    callback=_matches,
    help=f"Match a column, named by its heading or number, to a field or to '{IGNORE}'. Repeat it for more.",
)
@click.option("--sheet", help="The sheet of a workbook. Default: the one whose headings fit best.")
@click.option("--encoding", help="Such as windows-1250. Default: by the byte-order mark, else UTF-8 or Windows-1252.")
def command(file: BinaryIO, preview: bool, **chosen: Any) -> None:
    """Import people, events, registrations or cases from CSV, XLSX or ICS (- is standard input), all or none."""
    with opened():
        job = Import(Options(**chosen), COMMAND_LINE, preview=preview)
        with click.progressbar(length=100, label="Rows", file=sys.stderr, hidden=not sys.stderr.isatty()) as bar:
            outcome = job.run(
                file.read(limits.BYTES + 1), lambda done, total: bar.update(100 * done // max(total, 1) - bar.pos)
            )
    _describe(outcome)
    if outcome.problems:
        raise UserError(_refusal(outcome))
    if preview:
        _show_samples(outcome)
    counts = outcome.model_dump(include={"new", "changed", "unchanged", "mails", "reminders"})
    click.echo(("Preview, nothing was changed: " if preview else "") + Report(**counts).summary)


def _describe(outcome: Outcome) -> None:
    notes = []
    if len(outcome.sheets) > 1 and outcome.sheet:
        notes.append(f"Read the sheet {outcome.sheet!r} of {', '.join(outcome.sheets)}; --sheet chooses another.")
    if outcome.encoding and not outcome.encoding.startswith("utf"):
        notes.append(f"Read as {outcome.encoding}; if names look wrong, give --encoding.")
    if outcome.ignored:
        notes.append(f"Ignored columns: {', '.join(outcome.ignored)}. --column matches one.")
    if outcome.withheld and not outcome.problems:
        notes.append(f"Mails not sent, as --notify was not given: {outcome.withheld:,}.")
    for note in notes + outcome.notes:
        click.echo(note, err=True)


def _show_samples(outcome: Outcome) -> None:
    for column in outcome.columns:
        if column.field != IGNORE:
            click.echo(f"{column.heading} -> {column.field}")
    for sample in outcome.samples:
        click.echo("; ".join(f"{label}: {value}" for label, value in sample.items()))


def _refusal(outcome: Outcome) -> str:
    lines = [str(problem) for problem in outcome.problems]
    if outcome.more_problems:
        lines.append("Checking stopped here; there may be more.")
    if outcome.asks_date_order:
        lines.append("Give --date-order day-first or --date-order month-first.")
    return "\n".join([*lines, "Nothing was imported."])
