"""`postbook worker`."""

import threading

import click
from sqlalchemy.exc import OperationalError

from webapp import core
from webapp.cli.context import connected, log_progress, on_stop_signal
from webapp.config import Config
from webapp.db import db
from webapp.jobs import queues
from webapp.jobs.worker import Worker
from webapp.operations import allocator


@click.command("worker")
def command() -> None:
    """Run a worker with the scheduler. Needs DATABASE_URL, REDIS_URL and SECRET_KEY."""
    config, stop = Config.for_deployment(), threading.Event()
    log_progress()
    on_stop_signal(stop.set)
    with connected(config) as app:
        ready = _wait_for_database(stop)
    if ready:
        allocator.prepare()
        worker = Worker(app)
        worker.start()
        click.echo("The worker is running.")
        stop.wait()
        worker.stop()


def _wait_for_database(stop: threading.Event) -> bool:
    """A platform restarts a crashed worker ever more slowly, so crashing would outlast the outage."""
    while not stop.is_set():
        try:
            core.require_schema()
            core.require_shared_secret()
            return True
        except OperationalError as error:
            db.session.remove()
            queues.log_outage(error)
        stop.wait(1)
    return False
