"""Bytes out and SMTP replies in, with a bound on size and time."""

import asyncio
import re
import ssl
from typing import Any, NamedTuple

from webapp.transports.base import printable

LARGEST_REPLY = 16384
_REPLY = re.compile(rb"(?:[2-5]\d\d-[^\n]*\n)*([2-5]\d\d)(?: [^\n]*|\r?)\n")
_UNFINISHED = re.compile(rb"(?:[2-5]\d\d-[^\n]*\n)*[^\n]*")


class Reply(NamedTuple):
    code: int
    raw: bytes

    @property
    def text(self) -> str:
        """Every line, with its code."""
        return printable(self.raw)


class Garbled(OSError):
    """What the server said is not the SMTP reply that was due."""


class Stream(asyncio.BufferedProtocol):
    """asyncio's own streams cannot say whether the server has spoken out of turn, which decides if a mail went."""

    socket: asyncio.Transport

    def __init__(self) -> None:
        self.unread = b""
        self._error: OSError | None = None
        self._buffer = memoryview(bytearray(LARGEST_REPLY))
        self._backed_up = False
        self._loop = asyncio.get_running_loop()
        self._changed: asyncio.Future[bool] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._deadline = 0.0

    @property
    def is_quiet(self) -> bool:
        """The server has neither hung up nor spoken unasked."""
        return not (self.unread or self._error)

    def write(self, data: bytes) -> None:
        """If the connection has ended, the next `read` says so."""
        if not self.socket.is_closing():
            self.socket.write(data)

    async def drain(self, seconds: float) -> None:
        """Wait until what was written has left this process, or the server speaks or hangs up."""
        await asyncio.sleep(0)  # A refusal must be read before the next write fails and closes the socket.
        while self._backed_up and self.is_quiet:
            if not await self._wait(seconds):
                raise TimeoutError(f"the server read nothing for {seconds:g} seconds")

    async def read(self, seconds: float) -> Reply:
        deadline = None
        while not (found := self.unread and _REPLY.match(self.unread, 0, LARGEST_REPLY)):
            if len(self.unread) >= LARGEST_REPLY:
                raise Garbled(f"the reply is longer than {LARGEST_REPLY} bytes")
            if self.unread and not _UNFINISHED.fullmatch(self.unread):
                raise Garbled(f"the reply is not SMTP: {printable(self.unread[:200])!r}")
            if self._error:
                raise self._error
            now = self._loop.time()
            if not await self._wait((deadline := deadline or now + seconds) - now):
                raise TimeoutError(f"no reply in {seconds:g} seconds")
        self.unread = self.unread[found.end() :]
        return Reply(int(found[1]), found[0])

    async def start_tls(self, context: ssl.SSLContext, host: str, seconds: float) -> None:
        self.unread = b""  # Whatever came before TLS is forgotten (RFC 3207 4.2).
        secured = await self._loop.start_tls(
            self.socket, self, context, server_hostname=host, ssl_handshake_timeout=seconds
        )
        self.connection_made(secured)

    def _wait(self, seconds: float) -> asyncio.Future[bool]:
        """False if the time is up. The loop reads sockets before it runs timers, so a busy process misses no reply."""
        self._changed, self._deadline = self._loop.create_future(), self._loop.time() + seconds
        # A timer that is set already is left to run, since setting one for every reply slows sending.
        if not self._timer or self._deadline < self._timer.when():
            self._set_timer()
        return self._changed

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_at(self._deadline, self._on_timer)

    def _on_timer(self) -> None:
        if self._timer and self._timer.when() < self._deadline:
            self._set_timer()
        else:
            self._timer = None
            self._wake(in_time=False)

    def _wake(self, *, in_time: bool = True) -> None:
        if self._changed and not self._changed.done():
            self._changed.set_result(in_time)

    # The event loop calls the rest.

    def connection_made(self, transport: Any) -> None:
        self.socket = transport

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self.unread += self._buffer[:nbytes]
        if len(self.unread) > 4 * LARGEST_REPLY:  # More than the four replies that can be due at once.
            self.socket.abort()
        self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        self._error = exc if isinstance(exc, OSError) and str(exc) else ConnectionError("the server hung up")
        if self._timer:
            self._timer.cancel()
        self._wake()

    def pause_writing(self) -> None:
        self._backed_up = True

    def resume_writing(self) -> None:
        self._backed_up = False
        self._wake()
