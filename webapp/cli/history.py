"""`postbook history`."""

import json

import click

from webapp.cli.context import opened
from webapp.outbox import export
from webapp.outbox.models import Notification


@click.command("history")
@click.option("--json", "as_json", is_flag=True, help="A JSON object a line, with every attempt.")
def command(as_json: bool) -> None:
    """List every notification, oldest first."""
    with opened():
        for notification in export.each_notification():
            print(json.dumps(export.as_data(notification)) if as_json else _line(notification))


def _line(mail: Notification) -> str:
    line = (
        f"{mail.id:>7}  {mail.due_at:%Y-%m-%d %H:%M} UTC  {mail.status:<10}  {mail.to_address or '-'}  {mail.subject}"
    )
    text = f"{line}  ({mail.reason})" if mail.reason else line
    return "".join(char if char.isprintable() else " " for char in text)
