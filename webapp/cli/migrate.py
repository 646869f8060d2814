"""`postbook migrate`."""

import click

from webapp.config import Config
from webapp.core import create_core
from webapp.db import schema


@click.command("migrate")
@click.option("--deployed", is_flag=True, help="Refuse to run without DATABASE_URL, REDIS_URL and SECRET_KEY.")
def command(deployed: bool) -> None:
    """Create or upgrade the database."""
    with create_core(Config.for_deployment() if deployed else Config.from_env()).app_context():
        schema.upgrade()
    click.echo("The database is up to date.")
