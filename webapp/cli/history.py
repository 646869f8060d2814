"""`postbook history`."""

import json
from typing import Any

import click

from webapp.cli.context import opened
from webapp.history import export


@click.command("history")
@click.option("--json", "as_json", is_flag=True, help="A JSON object a line, with every attempt.")
def command(as_json: bool) -> None:
    """List every notification, oldest first."""
    with opened():
        for mail in export.all_as_data():
            print(json.dumps(mail) if as_json else _line(mail))


def _standing(mail: dict[str, Any]) -> str:
    """The status, and the verdict too where it says something else."""
    agrees = mail["verdict"] in (mail["status"], "pending") or (mail["status"], mail["verdict"]) == ("sent", "accepted")
    return str(mail["status"]) if agrees else f"{mail['status']} ({mail['verdict']})"


def _line(mail: dict[str, Any]) -> str:
    due = mail["due_at"][:16].replace("T", " ")
    line = f"{mail['id']:>7}  {due} UTC  {_standing(mail):<10}  {mail['to'] or '-'}  {mail['subject']}"
    text = f"{line}  ({mail['reason']})" if mail["reason"] else line
    return text if text.isprintable() else "".join(char if char.isprintable() else " " for char in text)
