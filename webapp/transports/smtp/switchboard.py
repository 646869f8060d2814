"""Runs the conversations of several connections in one thread, changing over only where one of them must wait.

In a thread each, they would hand the interpreter back and forth at every system call, about ten times a mail, which
costs more than speaking SMTP does.
"""

import selectors
import socket
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from time import monotonic
from typing import TypeVar

from greenlet import getcurrent, greenlet

T = TypeVar("T")
# Unlike epoll, these are told of a socket without a system call. Windows has only the second.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Switchboard:
    def __init__(self) -> None:
        self._arrivals: deque[tuple[Callable[[], None], Future[None]]] = deque()
        self._deadlines: dict[greenlet, float] = {}  # Of each line that waits.
        self._conditions: dict[greenlet, Callable[[], bool]] = {}
        self._bell, self._ringer = socket.socketpair()
        self._ringer.setblocking(False)
        self._selector = _Selector()
        self._selector.register(self._bell, selectors.EVENT_READ)
        self._door = threading.Lock()
        self._closed = False
        threading.Thread(target=self._loop, name="switchboard", daemon=True).start()

    def run(self, conversation: Callable[[], None]) -> None:
        """Returns, or raises, when the conversation does. Once closed, it begins none."""
        with self._door:
            if self._closed:
                return
            self._arrivals.append((conversation, ended := Future[None]()))
        self.ring()
        ended.result()

    def ring(self) -> None:
        """From any thread: what a conversation waits for may have come true."""
        with suppress(OSError):  # It is ringing already, or closed.
            self._ringer.send(b"!")

    def close(self) -> None:
        """The thread ends once its conversations have."""
        with self._door:
            self._closed = True
        self.ring()

    def wait_until(self, condition: Callable[[], bool], seconds: float) -> None:
        """For a conversation that runs here. Whoever makes the condition true must ring."""
        self._conditions[line := getcurrent()] = condition
        self._suspend(line, seconds)
        del self._conditions[line]

    def aside(self, work: Callable[[], T]) -> T:
        """For a conversation that runs here: do something that blocks, while the others go on."""
        ended = Future[T]()
        ended.add_done_callback(lambda _: self.ring())
        threading.Thread(target=_carry_out, args=(work, ended), name="aside", daemon=True).start()
        while not ended.done():
            self.wait_until(ended.done, 60)
        return ended.result()

    def wait_for_socket(self, sock: socket.socket, event: int, seconds: float) -> None:
        self._selector.register(number := sock.fileno(), event, line := getcurrent())
        self._suspend(line, seconds)
        self._selector.unregister(number)

    def _suspend(self, line: greenlet, seconds: float) -> None:
        self._deadlines[line] = monotonic() + seconds
        self._operator.switch()
        del self._deadlines[line]

    def _loop(self) -> None:
        self._operator = getcurrent()
        with self._bell, self._ringer:
            while not self._closed or self._arrivals or self._deadlines:
                for line in self._ready():
                    line.switch()
                while self._arrivals:
                    _Line(self).switch(*self._arrivals.popleft())

    def _ready(self) -> list[greenlet]:
        if met := [line for line, condition in self._conditions.items() if condition()]:
            return met
        soonest = min(self._deadlines.values(), default=None)
        lines = [key.data for key, _ in self._selector.select(soonest and soonest - monotonic())]
        if None in lines:
            lines.remove(None)
            self._bell.recv(4096)
        now = monotonic()
        return lines + [line for line, deadline in self._deadlines.items() if deadline <= now and line not in lines]


class _Line(greenlet):
    def __init__(self, switchboard: Switchboard) -> None:
        super().__init__(_carry_out)
        self.switchboard = switchboard


def _carry_out(work: Callable[[], T], ended: Future[T]) -> None:
    try:
        ended.set_result(work())
    except BaseException as error:
        ended.set_exception(error)


def wait_for_socket(sock: socket.socket, event: int, seconds: float) -> None:
    """Until it is ready or the time is up. Inside a switchboard, the other conversations go on meanwhile."""
    if isinstance(line := getcurrent(), _Line):
        line.switchboard.wait_for_socket(sock, event, seconds)
        return
    with _Selector() as selector:
        selector.register(sock, event)
        selector.select(seconds)
