"""One open session with the mail server."""

import socket
import threading
from contextlib import suppress
from time import monotonic

from webapp.transports.smtp.handshake import Handshake
from webapp.transports.smtp.server import MailServer
from webapp.transports.smtp.wire import Wire

QUIT_SECONDS = 1
IDLE_SECONDS = 10


class Connection:
    def __init__(self, server: MailServer, wire: Wire, extensions: dict[str, str]) -> None:
        self.server = server
        self.wire = wire
        self.extensions = extensions
        size = extensions.get("size", "")
        self.largest_message = int(size) if size.isdecimal() and len(size) < 20 else 0
        self.usable = True
        self.aborted = False
        self.used = False
        self._opened = monotonic()
        self._closing = threading.Lock()

    @classmethod
    def open(cls, server: MailServer) -> "Connection":
        """Raises ConnectFailed."""
        handshake = Handshake(server)
        handshake.run()
        return cls(server, handshake.wire, handshake.esmtp_features)

    @property
    def kept(self) -> bool:
        """Servers end connections that have been used or idle, so the end of such a one is nobody's fault."""
        return self.used or monotonic() - self._opened > IDLE_SECONDS

    def close(self) -> None:
        if self.usable:
            with suppress(OSError):
                self.wire.patience = QUIT_SECONDS
                self.wire.write(b"QUIT\r\n")
                self.wire.read(QUIT_SECONDS)
        self.drop()

    def drop(self) -> None:
        """Close without a word, which makes the server discard a message that it has only in part."""
        self.usable = False
        with self._closing, suppress(OSError):
            self.wire.sock.close()

    def abort(self) -> None:
        """From another thread: wake whoever waits on this connection. They still close it."""
        self.aborted = True
        self.usable = False
        with self._closing, suppress(OSError):
            # SSLSocket's own shutdown would let a write in progress go on without TLS.
            socket.socket.shutdown(self.wire.sock, socket.SHUT_RDWR)
