"""`postbook backup`."""

from pathlib import Path

import click

from webapp import config
from webapp.cli.context import connected
from webapp.operations.backup import back_up


@click.command("backup")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def command(file: Path) -> None:
    """Write the whole database, as it is at one moment, to a new FILE. Postbook can keep running."""
    with connected():
        click.echo(f"Wrote {back_up(file):,} rows to {file}.")
        if (chosen := config.current()).secret_is_generated:
            click.echo(f"The secret is not in the backup. Keep a copy of {chosen.home / 'secret-key'} too.")
