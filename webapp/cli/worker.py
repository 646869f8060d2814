"""`postbook worker`."""

import threading

import click
from flask import Flask
from sqlalchemy.exc import OperationalError

from webapp import core
from webapp.cli.context import log_progress, on_stop_signal, opened
from webapp.config import Config
from webapp.jobs import outages
from webapp.jobs.worker import Worker


@click.command("worker")
def command() -> None:
    """Run a worker with the scheduler. Needs DATABASE_URL, REDIS_URL and SECRET_KEY."""
    config, stop = Config.for_deployment(), threading.Event()
    log_progress()
    on_stop_signal(stop.set)
    if app := _wait_for_database(config, stop):
        worker = Worker(app)
        worker.start()
        click.echo("The worker is running.")
        stop.wait()
        worker.stop()


def _wait_for_database(config: Config, stop: threading.Event) -> Flask | None:
    """A platform restarts a crashed worker ever more slowly, so crashing would outlast the outage."""
    while not stop.is_set():
        try:
            with opened(config) as app:
                core.require_shared_secret()
            return app
        except OperationalError as error:
            outages.tell(error)
        stop.wait(1)
    return None
