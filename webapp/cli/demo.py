"""`postbook demo`."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import click

from webapp import clock, config
from webapp.cli.context import opened
from webapp.cli.serve import host_option, own_url, port_option, prepare, serve
from webapp.config import Config
from webapp.db import db
from webapp.demo import cast, folder, mail_server, pages, programme
from webapp.demo.inbox import Inbox
from webapp.demo.replay import replay
from webapp.demo.script import Calendar
from webapp.words import plural


@click.command("demo")
@host_option
@port_option
@click.option("--fresh", is_flag=True, help="Throw the demo's data away and start again.")
def command(host: str, port: int | None, fresh: bool) -> None:
    """Run the site with sample data and a mail server that delivers to nobody."""
    port = port or config.port_from(os.environ)
    url = own_url(host, port) or f"http://localhost:{port}"
    with folder.claimed(config.home_from(os.environ)) as home:
        if fresh or not home.exists():
            with folder.replacing(home) as draft:
                _make_sample_data(draft, url)
        click.echo(f"The demo's data is in {home}. No mail leaves this machine: read it in the site's Inbox.")
        with _surroundings(home, url, cast.lasting_troubles()) as (chosen, inbox):
            app = prepare(chosen, host, port)
            pages.install(app, inbox)
            logging.disable(logging.INFO)  # The set-up link stays the last thing on the screen.
            serve(app, host)


def _make_sample_data(home: Path, url: str) -> None:
    click.echo(f"Playing through three weeks at the {cast.NAME}, to make the sample data...")
    calendar = Calendar(clock.now())
    with _surroundings(home, url, cast.past_troubles()) as (chosen, _), opened(chosen):
        replay(calendar)
        db.session.close()
        db.engine.dispose()
    minutes = round((programme.reminder_time(calendar) - clock.now()).total_seconds() / 60)
    click.echo(
        f'In about {plural(minutes, "minute")}, reminders of "{programme.ABOUT_TO_BE_REMINDED}" go by themselves.'
    )


@contextmanager
def _surroundings(home: Path, url: str, troubles: mail_server.Troubles) -> Iterator[tuple[Config, Inbox]]:
    """Nothing comes from the environment. With the real site's secret, the demo's links would work there too."""
    inbox = Inbox(home, url)
    with mail_server.listening(inbox, troubles) as smtp_url:
        yield replace(Config.from_env({"POSTBOOK_HOME": str(home), "SMTP_URL": smtp_url}), own_url=url), inbox
