"""`postbook resume`."""

import click

from webapp.accounts.permissions import COMMAND_LINE
from webapp.cli.context import opened
from webapp.outbox import pauses


@click.command("resume")
def command() -> None:
    """End every pause in sending, such as the one that follows a restore."""
    with opened():
        paused = pauses.resume_by_hand(COMMAND_LINE.name)
    click.echo("Sending is resumed." if paused else "Sending was not paused.")
