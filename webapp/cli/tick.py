"""`postbook tick`."""

import click

from webapp import clock, core, settings
from webapp.cli.context import on_stop_signal, opened
from webapp.delivery.dispatcher import Dispatcher
from webapp.delivery.routing import NO_URL, Routing
from webapp.jobs import tick
from webapp.outbox import due


@click.command("tick")
@click.option("--drain", is_flag=True, help="Repeat until nothing is due.")
def command(drain: bool) -> None:
    """Run the managed task once, here and now."""
    with opened(), Dispatcher() as dispatcher:
        core.require_shared_secret()
        on_stop_signal(dispatcher.stopping.set)
        left = 0
        for run in tick.ticks(dispatcher, drain=drain):
            click.echo(run.summary)
            left = run.waiting
        now = clock.now()
        for hold in Routing(settings.site(), now).holds():
            if hold.code == "paused" or (left and (hold != NO_URL or due.link_is_awaited(now))):
                click.echo(hold.message, err=True)
