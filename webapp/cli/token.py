"""`postbook token`."""

import click

from webapp import records
from webapp.accounts import api_tokens
from webapp.accounts.permissions import COMMAND_LINE
from webapp.cli.context import opened
from webapp.db import db
from webapp.records.users import role_named


@click.group("token")
def command() -> None:
    """Manage the tokens that programs use for the API."""


@command.command()
@click.argument("name")
@click.option("--role", required=True, help="admin, staff, auditor, or one of your own.")
def create(name: str, role: str) -> None:
    """Make a token that may do what the role may, and print it."""
    with opened(), records.changing(COMMAND_LINE):
        secret = api_tokens.create(name, role_named(role), COMMAND_LINE.name)
    click.echo("Keep this token now. It cannot be shown again.", err=True)
    click.echo(secret)


@command.command("list")
def show() -> None:
    """Print each token's id, name, role and last use, with tabs between them."""
    with opened():
        for token in api_tokens.every_token():
            used = f"last used {token.last_used_at:%Y-%m-%d %H:%M} UTC" if token.last_used_at else "never used"
            click.echo(f"{token.id}\t{token.name}\t{token.role.name}\t{used}")


@command.command()
@click.argument("id_or_name")
def revoke(id_or_name: str) -> None:
    """End a token at once."""
    with opened():
        api_tokens.revoke(api_tokens.named(id_or_name).id, COMMAND_LINE.name)
        db.session.commit()
    click.echo("The token is revoked.")
