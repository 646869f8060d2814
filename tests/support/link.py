"""A TCP proxy on loopback whose connections can go silent, as they do after a failover or a lost NAT entry."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Link:
    """It listens on `port` and passes everything to the server's port. Leaving its `with` block closes it."""

    def __init__(self, server_port):
        self.server_port = server_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets, self._silent, self._silences_new = [], set(), False
        threading.Thread(target=self._accept, name="link", daemon=True).start()

    @classmethod
    def to(cls, url):
        """A link to the server of this URL. Its own `url` leads there through the link."""
        port = urlsplit(url).port
        link = cls(port)
        link.url = url.replace(f":{port}", f":{link.port}", 1)
        return link

    def __enter__(self):
        return self

    def __exit__(self, *_error):
        self.close()

    def silence(self, new_too=False):
        """The open connections pass nothing more, not even a close. TCP still acknowledges, so keepalives succeed."""
        self._silences_new = new_too
        self._silent.update(self._sockets)

    def mend(self):
        """New connections work again."""
        self._silences_new = False

    def close(self):
        for each in (self._listener, *self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    server = socket.create_connection(("127.0.0.1", self.server_port))
                except OSError:
                    client.close()
                    continue
                self._sockets += (client, server)
                if self._silences_new:
                    self._silent.update((client, server))
                for source, target in ((client, server), (server, client)):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass_on, args=(source, target), name="link", daemon=True).start()

    def _pass_on(self, source, target):
        with suppress(OSError):
            while data := source.recv(2**16):
                if source not in self._silent:
                    target.sendall(data)
        if source not in self._silent:
            with suppress(OSError):
                target.shutdown(socket.SHUT_RDWR)
            source.close()
