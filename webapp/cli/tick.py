"""`postbook tick`."""

from contextlib import closing

import click

from webapp import clock, core, settings
from webapp.cli.context import on_stop_signal, opened
from webapp.jobs import tick
from webapp.outbox import claims, gate


@click.command("tick")
@click.option("--drain", is_flag=True, help="Repeat until nothing is due.")
def command(drain: bool) -> None:
    """Run the managed task once, here and now."""
    with opened(), closing(tick.new_courier()) as courier:
        core.require_shared_secret()
        on_stop_signal(courier.stopping.set)
        for run in tick.ticks(courier):
            if run.waiting:
                _say_what_holds()
            click.echo(run.summary)
            if not drain:
                break


def _say_what_holds() -> None:
    now = clock.now()
    for hold in gate.holds(settings.site(), now):
        if hold != gate.NO_URL or claims.link_is_awaited(now):
            click.echo(hold.message, err=True)
