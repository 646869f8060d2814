"""What commands share: an open database, and ending well on a signal."""

import logging
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from flask import Flask

from webapp import core
from webapp.config import Config


@contextmanager
def connected(config: Config | None = None) -> Iterator[Flask]:
    """The database as it is, even empty or out of date."""
    app = core.create_core(config or Config.from_env())
    with app.app_context():
        yield app


@contextmanager
def opened(config: Config | None = None) -> Iterator[Flask]:
    with connected(config) as app:
        core.require_schema()
        yield app


def on_stop_signal(action: Callable[[], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda _number, _frame: action())


def log_progress() -> None:
    logging.getLogger("webapp").setLevel(logging.INFO)
