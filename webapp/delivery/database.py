"""Database work for the event loop. SQLAlchemy and the kinds' checks block, so they run in a thread beside it."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

from flask import Flask
from sqlalchemy.exc import InterfaceError, OperationalError, TimeoutError

log = logging.getLogger(__name__)
T = TypeVar("T")


class DatabaseThread:
    """Runs calls one after another. Unlike an executor's, its thread cannot keep a stopping process alive."""

    def __init__(self, app: Flask, name: str) -> None:
        self._app = app
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        threading.Thread(target=self._work, name=name, daemon=True).start()

    async def run(self, call: Callable[[], T]) -> T:
        """What the call does not commit is rolled back."""
        self._calls.put((call, future := Future[T]()))
        return await asyncio.wrap_future(future)

    async def write(self, call: Callable[[], T]) -> T | None:
        """Repeat it for as long as the database is away, since results are the only proof of what went."""
        warned = False
        while True:
            try:
                return await self.run(call)
            except (OperationalError, InterfaceError, TimeoutError) as error:
                if not warned:
                    log.warning("The database is away, so results wait for it: %s", str(error).partition("\n")[0])
                warned = True
                await asyncio.sleep(0.5)
            except Exception:
                log.exception("Results could not be recorded; recovery will settle their mail")
                return None

    def close(self) -> None:
        self._calls.put(None)

    def _work(self) -> None:
        for call, future in iter(self._calls.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    with self._app.app_context():
                        result = call()
                except Exception as error:
                    future.set_exception(error)
                else:
                    future.set_result(result)
