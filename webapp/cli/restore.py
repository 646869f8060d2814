"""`postbook restore`."""

from pathlib import Path

import click

from webapp import core
from webapp.cli.context import connected
from webapp.operations.restore import restore

_OTHER_SECRET = (
    "Warning: this data was used with another secret, which the opt-out links in sent mail depend on. Before you "
    "start Postbook, set SECRET_KEY to the old one. If that was generated, it is the file secret-key in the old "
    "POSTBOOK_HOME."
)


@click.command("restore")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def command(file: Path) -> None:
    """Fill an empty database, SQLite or PostgreSQL, from a backup. Sending is paused afterwards."""
    with connected():
        click.echo(f"Restored {restore(file):,} rows.")
        if core.was_used_with_another_secret():
            click.echo(_OTHER_SECRET, err=True)
    click.echo("Sending is paused, as mail that was pending may have gone since. Check History, then: postbook resume")
