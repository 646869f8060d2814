"""`postbook serve`."""

import logging
import threading
from dataclasses import replace

import click
from flask import Flask
from waitress.server import BaseWSGIServer, MultiSocketServer

from webapp import core, settings
from webapp.accounts import first_admin
from webapp.cli.context import log_progress, on_stop_signal
from webapp.config import Config, serving_at
from webapp.db import schema
from webapp.errors import UserError
from webapp.jobs import queues
from webapp.jobs.worker import Worker
from webapp.operations.request_logs import shorten_paths
from webapp.web import create_app, serving

host_option = click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
port_option = click.option("--port", type=click.IntRange(1, 65535), help="Default: PORT, else 8000.")


@click.command("serve")
@host_option
@port_option
def command(host: str, port: int | None) -> None:
    """Migrate, then run the site, a worker and the scheduler together."""
    serve(prepare(replace(Config.from_env(), own_url=None), host, port), host)


def own_url(host: str, port: int) -> str | None:
    """Listening everywhere says nothing of the name by which others reach the site."""
    return None if host in ("0.0.0.0", "::") else f"http://{f'[{host}]' if ':' in host else host}:{port}"


def prepare(config: Config, host: str, port: int | None) -> Flask:
    port = port or config.port
    app = create_app(replace(config, port=port, own_url=config.own_url or own_url(host, port)))
    if not config.redis_url:
        queues.embed(app)
    with app.app_context():
        schema.upgrade()
        core.require_shared_secret()
    return app


def serve(app: Flask, host: str) -> None:
    config: Config = app.config["POSTBOOK"]
    server, stop = _listen(app, host, config.port), threading.Event()
    log_progress()
    on_stop_signal(stop.set)
    with serving_at(config.home, config.own_url):
        (worker := Worker(app)).start()
        threading.Thread(target=server.run, name="web", daemon=True).start()
        _greet(app, config)
        stop.wait()
    worker.stop()


def _greet(app: Flask, config: Config) -> None:
    click.echo(f"Postbook is running at {config.base_url or config.own_url or f'port {config.port}'}")
    with app.app_context():
        if warning := settings.site().link_warning:
            click.echo(warning, err=True)
        if invitation := first_admin.announcement():
            click.echo(invitation)


def _listen(app: Flask, host: str, port: int) -> BaseWSGIServer | MultiSocketServer:
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    logging.getLogger("waitress").addFilter(shorten_paths)
    try:
        return serving.create(app, host, port)
    except (OSError, ValueError) as error:
        raise UserError(f"cannot listen on {host}:{port} ({error}); choose another with --port") from None
