"""Waitress, as `postbook serve` runs it. It stores a whole request before the application sees any of it."""

from copy import copy
from typing import Any, cast

from flask import Flask
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.server import BaseWSGIServer, MultiSocketServer, create_server
from waitress.task import ErrorTask

from webapp.operations import allocator
from webapp.web.intake import LARGEST_REQUEST
from webapp.web.oversize import LARGEST_UPLOAD, ShortenedBody

_WORDS = {
    413: "Nothing was changed, as this is far more than Postbook takes. Go back: the form names its limit.",
    431: "The address, or this site's cookies, are too long for Postbook.",
    500: "Something went wrong. The fault is in the server's log. Check whether your change was saved.",
}
_MALFORMED = "The request is incomplete or malformed."


class _Parser(HTTPRequestParser):
    def parse_header(self, header_plus: bytes) -> None:
        """An upload may be larger than other requests, because no more of it is stored."""
        super().parse_header(header_plus)
        if self.body_rcv is None or not self.headers.get("CONTENT_TYPE", "").startswith("multipart/form-data"):
            return
        self.adj = copy(self.adj)
        self.adj.max_request_body_size = LARGEST_UPLOAD + 1
        body: Any = ShortenedBody(LARGEST_REQUEST)
        self.body_rcv.buf = body
        if self.content_length > body.longest:
            self.headers["CONTENT_LENGTH"] = str(body.longest)  # type: ignore[index]


class _ErrorTask(ErrorTask):
    def execute(self) -> None:
        error = cast(Any, self.request).error
        body = _WORDS.get(error.code, _MALFORMED).encode()
        self.status, self.content_length = f"{error.code} {error.reason}", len(body)
        self.response_headers = [("Content-Type", "text/plain; charset=utf-8")]
        self.set_close_on_finish()
        self.write(body)


class _Channel(HTTPChannel):
    parser_class = _Parser
    error_task_class = _ErrorTask


def create(app: Flask, host: str, port: int) -> BaseWSGIServer | MultiSocketServer:
    allocator.prepare()
    sockets: dict[int, Any] = {}
    server = create_server(
        app,
        map=sockets,
        host=host,
        port=port,
        threads=4,
        ident="",
        clear_untrusted_proxy_headers=False,  # The application decides which forwarded headers to believe.
        max_request_body_size=LARGEST_REQUEST + 1,
    )
    for listener in sockets.values():  # A host name may stand for several addresses.
        if isinstance(listener, BaseWSGIServer):
            listener.channel_class = _Channel
    return server
