"""`postbook user`."""

import sys

import click

from webapp import records
from webapp.accounts.models import User
from webapp.accounts.passwords import set_password
from webapp.accounts.permissions import COMMAND_LINE
from webapp.cli.context import opened
from webapp.errors import UserError


@click.group("user")
def command() -> None:
    """Manage who can sign in."""


@command.command()
@click.argument("email")
@click.option("--role", required=True, help="admin, staff, auditor, or one of your own.")
@click.option("--name", default="")
@click.option("--password-stdin", is_flag=True, help="Read the password from standard input.")
def create(email: str, role: str, name: str, password_stdin: bool) -> None:
    """Add a user who can sign in."""
    password = _password(password_stdin)
    record = {"type": "user", "ref": (ref := User.new_ref()), "email": email, "role": role, "name": name}
    with opened(), records.changing(COMMAND_LINE) as change:
        records.apply_to(change, records.numbered(record))
        set_password(change.require(User, ref, "ref"), password)
    click.echo(f"{email} can now sign in. Records name this user as {ref}.")


def _password(from_stdin: bool) -> str:
    if from_stdin:
        try:
            return sys.stdin.buffer.readline().decode("utf-8-sig").rstrip("\r\n")
        except UnicodeError:
            raise UserError("is not UTF-8 text", field="password") from None
    return str(click.prompt("Password", hide_input=True, confirmation_prompt=True))
