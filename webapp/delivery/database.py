"""Database work for the event loop. SQLAlchemy and the kinds' checks block, so they run in a thread beside it."""

import asyncio
import logging
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from flask import Flask

from webapp.db import db, faults

log = logging.getLogger(__name__)
T = TypeVar("T")


class DatabaseThread:
    """Runs calls one after another. Unlike an executor's, its thread cannot keep a stopping process alive."""

    def __init__(self, app: Flask, name: str, at_end: Callable[[], None] = lambda: None) -> None:
        self._app, self._at_end = app, at_end
        self._calls: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]] | None] = SimpleQueue()
        threading.Thread(target=self._work, name=name, daemon=True).start()

    async def run(self, call: Callable[[], T]) -> T:
        """What the call does not commit is rolled back."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._calls.put((call, future))
        return await future

    async def write(self, call: Callable[[], T]) -> T | None:
        """Repeat it for as long as the database is away, since results are the only proof of what went."""
        warned = False
        while True:
            try:
                return await self.run(call)
            except faults.OUTAGES as error:
                if not warned:
                    log.warning("Results wait for the database. %s", faults.for_operator(error))
                warned = True
                await asyncio.sleep(0.5)
            except Exception:
                log.exception("Results could not be recorded; recovery will settle their mail")
                return None

    def close(self) -> None:
        self._calls.put(None)

    def _work(self) -> None:
        with self._app.app_context():
            for call, future in iter(self._calls.get, None):
                result = error = None
                try:
                    with closing(db.session):
                        result = call()
                except Exception as raised:
                    error = raised
                with suppress(RuntimeError):  # The loop has ended.
                    future.get_loop().call_soon_threadsafe(_settle, future, result, error)
            self._at_end()


def _settle(future: asyncio.Future[Any], result: Any, error: Exception | None) -> None:
    if future.cancelled():
        return
    if error:
        future.set_exception(error)
    else:
        future.set_result(result)
