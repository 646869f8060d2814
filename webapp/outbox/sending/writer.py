"""A thread that commits what it is given in groups, since a commit costs about the same for one mail as for eight."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from typing import Generic, TypeVar

from flask import Flask
from sqlalchemy.exc import InterfaceError, OperationalError, TimeoutError

log = logging.getLogger(__name__)
T = TypeVar("T")
_PASSING = (OperationalError, InterfaceError, TimeoutError)
_IDLE_SECONDS = 1.0


class GroupWriter(ABC, Generic[T]):
    def __init__(self, app: Flask, gather_seconds: float) -> None:
        self._app = app
        self._gather_seconds = gather_seconds
        self._inbox: deque[T] = deque()
        self._arrived = threading.Event()
        self._wanted = threading.Event()
        self._closed = False
        self._thread = threading.Thread(target=self._run, name=type(self).__name__.lower(), daemon=True)
        self._thread.start()

    def submit(self, item: T) -> None:
        self._inbox.append(item)
        if not self._arrived.is_set():
            self._arrived.set()

    def hurry(self) -> None:
        """Commit now, without waiting for the group to grow."""
        self._wanted.set()

    def close(self) -> None:
        self._closed = True
        self._arrived.set()
        self.hurry()
        self._thread.join(1)

    @abstractmethod
    def write(self, group: list[T]) -> set[int]:
        """Commit the group, which may be empty, and give the ids of the notifications that were written."""

    @abstractmethod
    def tell(self, group: list[T], written: set[int]) -> None:
        """Pass on how the group's commit ended."""

    @abstractmethod
    def let_go(self) -> None:
        """Give the database connection back."""

    def _run(self) -> None:
        with self._app.app_context():
            while not self._closed:
                if self._arrived.wait(_IDLE_SECONDS):
                    self._wanted.wait(self._gather_seconds)
                else:
                    self.let_go()
                self._arrived.clear()
                self._wanted.clear()
                group = [self._inbox.popleft() for _ in range(len(self._inbox))]
                self.tell(group, self._write_until_done(group))
            self.let_go()

    def _write_until_done(self, group: list[T]) -> set[int]:
        """Results are held in memory for as long as the database is away: they are the only proof of what went."""
        warned = False
        while not self._closed:
            try:
                return self.write(group)
            except _PASSING as error:
                if not warned:
                    log.warning("The database is away, so results wait for it: %s", str(error).partition("\n")[0])
                warned = True
                self.let_go()
                time.sleep(0.5)
            except Exception:
                log.exception("Results could not be recorded; recovery will settle their mail")
                self.let_go()
                break
        return set()
