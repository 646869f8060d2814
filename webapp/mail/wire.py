"""Bytes out and replies in, with few system calls and a bound on size and time."""

import re
import socket
import ssl
from time import monotonic
from typing import NamedTuple

LARGEST_REPLY = 16384
CHUNK = 16384  # One TLS record, so the server can read nothing of a write that failed.
REPLY = re.compile(rb"(?:[2-5]\d\d-[^\n]*\n)*([2-5]\d\d)(?: [^\n]*|\r?)\n")
UNFINISHED = re.compile(rb"(?:[2-5]\d\d-[^\n]*\n)*[^\n]*")
CONTROLS = dict.fromkeys((*range(9), *range(11, 32), 127))


class Reply(NamedTuple):
    code: int
    text: str  # Every line, with its code.


class Garbled(OSError):
    """What the server said is not the SMTP reply that was due."""


def printable(raw: bytes) -> str:
    text = raw.decode(errors="replace").rstrip()
    return text if text.isprintable() else text.translate(CONTROLS)


class Wire:
    def __init__(self, sock: socket.socket) -> None:
        self.sock = sock
        self.unread = b""
        self.written = 0  # How much of the last write went out.

    def write(self, data: bytes) -> None:
        self.written = 0
        while self.written < len(data):
            self.written += self.sock.send(data[self.written : self.written + CHUNK])

    def read(self, timeout: float) -> Reply:
        """The socket keeps one timeout, since changing it costs a system call; a longer wait is several of those."""
        deadline = monotonic() + timeout
        while not (found := REPLY.match(self.unread, 0, LARGEST_REPLY)):
            if len(self.unread) >= LARGEST_REPLY:
                raise Garbled(f"the reply is longer than {LARGEST_REPLY} bytes")
            if self.unread and not UNFINISHED.fullmatch(self.unread):
                raise Garbled(f"the reply is not SMTP: {printable(self.unread[:200])!r}")
            if monotonic() >= deadline:
                raise TimeoutError(f"no reply in {timeout:g} seconds")
            self._receive()
        self.unread = self.unread[found.end() :]
        return Reply(int(found[1]), printable(found[0]))

    def is_quiet(self) -> bool:
        """False if the server has hung up or spoken unasked. Does not wait."""
        timeout = self.sock.gettimeout()
        try:
            self.sock.settimeout(0)
            try:
                self.sock.recv(1)
            finally:
                self.sock.settimeout(timeout)
        except OSError as error:
            return isinstance(error, BlockingIOError | ssl.SSLWantReadError) and not self.unread
        return False

    def _receive(self) -> None:
        try:
            data = self.sock.recv(CHUNK)
        except TimeoutError as error:
            if error.errno is None:
                return
            raise  # The kernel's own timeout: the connection is gone.
        if not data:
            raise ConnectionError("the server hung up")
        self.unread += data
