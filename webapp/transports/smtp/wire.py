"""Bytes out and replies in, with few system calls and a bound on size and time."""

import re
import socket
import ssl
from collections.abc import Callable
from selectors import EVENT_READ, EVENT_WRITE
from time import monotonic
from typing import NamedTuple, TypeVar

from webapp.transports.smtp.switchboard import wait_for_socket

A = TypeVar("A")
R = TypeVar("R")
LARGEST_REPLY = 16384
CHUNK = 16384  # One TLS record, so the server can read nothing of a write that failed.
REPLY = re.compile(rb"(?:[2-5]\d\d-[^\n]*\n)*([2-5]\d\d)(?: [^\n]*|\r?)\n")
UNFINISHED = re.compile(rb"(?:[2-5]\d\d-[^\n]*\n)*[^\n]*")
CONTROLS = dict.fromkeys((*range(9), *range(11, 32), 127))


class Reply(NamedTuple):
    code: int
    raw: bytes

    @property
    def text(self) -> str:
        """Every line, with its code."""
        return printable(self.raw)


class Garbled(OSError):
    """What the server said is not the SMTP reply that was due."""


def printable(raw: bytes) -> str:
    text = raw.decode(errors="replace").rstrip()
    return text if text.isprintable() else text.translate(CONTROLS)


class Wire:
    def __init__(self, sock: socket.socket, patience: float) -> None:
        sock.setblocking(False)
        self.sock = sock
        self.patience = patience  # How long a write may make no headway.
        self.unread = b""
        self.written = 0  # How much of the last write went out.
        self._just_wrote = False

    def write(self, data: bytes) -> None:
        self.written, self._just_wrote = 0, True
        while self.written < len(data):
            chunk = data[self.written : self.written + CHUNK]
            if (sent := self._try(self.sock.send, chunk, EVENT_WRITE, monotonic() + self.patience)) is None:
                raise TimeoutError(f"the server read nothing for {self.patience:g} seconds")
            self.written += sent

    def read(self, timeout: float) -> Reply:
        deadline = monotonic() + timeout
        if self._just_wrote and not self.unread:  # Trying first would waste a system call.
            wait_for_socket(self.sock, EVENT_READ, timeout)
        self._just_wrote = False
        while not (found := REPLY.match(self.unread, 0, LARGEST_REPLY)):
            if len(self.unread) >= LARGEST_REPLY:
                raise Garbled(f"the reply is longer than {LARGEST_REPLY} bytes")
            if self.unread and not UNFINISHED.fullmatch(self.unread):
                raise Garbled(f"the reply is not SMTP: {printable(self.unread[:200])!r}")
            if (data := self._try(self.sock.recv, CHUNK, EVENT_READ, deadline)) is None:
                raise TimeoutError(f"no reply in {timeout:g} seconds")
            if not data:
                raise ConnectionError("the server hung up")
            self.unread += data
        self.unread = self.unread[found.end() :]
        return Reply(int(found[1]), found[0])

    def is_quiet(self) -> bool:
        """False if the server has hung up or spoken unasked. Does not wait."""
        try:
            return self._try(self.sock.recv, 1, EVENT_READ, deadline=0) is None and not self.unread
        except OSError:
            return False

    def _try(self, call: Callable[[A], R], argument: A, event: int, deadline: float) -> R | None:
        """None if the time is up. It tries once more at the end, so a busy process misses no reply."""
        while True:
            try:
                return call(argument)
            except BlockingIOError:
                awaited = event
            except ssl.SSLWantReadError:  # TLS may have to read in order to write, and the other way round.
                awaited = EVENT_READ
            except ssl.SSLWantWriteError:
                awaited = EVENT_WRITE
            if (left := deadline - monotonic()) <= 0:
                return None
            wait_for_socket(self.sock, awaited, left)
