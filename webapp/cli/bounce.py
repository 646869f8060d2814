"""`postbook bounce`."""

import sys
from typing import BinaryIO, NoReturn

import click

from webapp.cli.context import connected
from webapp.db import faults, schema
from webapp.errors import UserError
from webapp.inbound import bounces
from webapp.inbound.reports import LARGEST_REPORT, read_report

# From sysexits.h. A mail server returns the message on the first, and keeps it for another try on the second.
EX_DATAERR, EX_TEMPFAIL = 65, 75


@click.command("bounce")
@click.argument("file", type=click.File("rb"), default="-")
@click.option("--ignore-other-mail", is_flag=True, help="Succeed on mail that is no report, such as a person's reply.")
def command(file: BinaryIO, ignore_other_mail: bool) -> None:
    """Record a bounce or complaint, from FILE or standard input."""
    data = file.read(LARGEST_REPORT + 1)
    try:
        read_report(data)
    except UserError as refusal:
        _end(str(refusal), 0 if ignore_other_mail else EX_DATAERR)
    try:
        click.echo(_accept(data).summary)
    except Exception as error:  # Whatever is wrong here, the report is good and must not be lost.
        _end(f"The report could not be recorded yet: {faults.for_operator(error)}", EX_TEMPFAIL)


def _accept(data: bytes) -> bounces.Accepted:
    with connected():
        # A mail pipe has none of the site's environment. In a new database, every report would match nothing.
        if not schema.is_current():
            raise UserError("the database is empty or needs upgrading; check DATABASE_URL or POSTBOOK_HOME")
        return bounces.accept(data)


def _end(message: str, code: int) -> NoReturn:
    click.echo(message, err=True)
    sys.exit(code)
