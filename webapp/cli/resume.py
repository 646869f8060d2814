"""`postbook resume`."""

import click

from webapp import audit
from webapp.accounts.permissions import COMMAND_LINE
from webapp.cli.context import opened
from webapp.db import db
from webapp.outbox import gate


@click.command("resume")
def command() -> None:
    """End a pause in sending, such as the one that follows a restore."""
    with opened():
        if paused := gate.pause_state():
            gate.resume(by_hand=True)
            audit.record(COMMAND_LINE.name, "sending resumed", paused.cause or "")
            db.session.commit()
    click.echo("Sending is resumed." if paused else "Sending was not paused.")
