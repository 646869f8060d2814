"""`postbook worker`."""

import threading

import click

from webapp import core
from webapp.cli.context import log_progress, on_stop_signal, opened
from webapp.config import Config
from webapp.jobs.worker import Worker


@click.command("worker")
def command() -> None:
    """Run a worker with the scheduler. Needs DATABASE_URL, REDIS_URL and SECRET_KEY."""
    with opened(Config.for_deployment()) as app:
        core.require_shared_secret()
    log_progress()
    stop = threading.Event()
    on_stop_signal(stop.set)
    worker = Worker(app)
    worker.start()
    click.echo("The worker is running.")
    stop.wait()
    worker.stop()
