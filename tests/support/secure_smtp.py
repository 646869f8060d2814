"""aiosmtpd on loopback, for TLS, login and a second opinion on the protocol."""

import asyncio
import ssl
import threading
from base64 import b64decode
from contextlib import contextmanager

from aiosmtpd.smtp import SMTP, AuthResult


class Handler:
    def __init__(self, password="", pipelining=False, without=()):
        self.password, self.pipelining, self.without = password, pipelining, without
        self.good_tokens = set()
        self.received, self.logins, self.encrypted = [], [], []

    async def handle_EHLO(self, server, session, envelope, hostname, lines):  # noqa: N802
        session.host_name = hostname
        lines = [line for line in lines if line[4:] not in self.without]
        return [lines[0], *["250-PIPELINING"] * self.pipelining, *lines[1:]]

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        self.received.append(envelope)
        self.encrypted.append(bool(server.transport.get_extra_info("ssl_object")))
        return "250 Ok"

    async def auth_XOAUTH2(self, server, args):  # noqa: N802
        answer = (b64decode(args[1]) if len(args) > 1 else await server.challenge_auth("")).decode()
        self.logins.append(answer)
        if answer.partition("Bearer ")[2].removesuffix("\1\1") in self.good_tokens:
            return AuthResult(success=True)
        await server.challenge_auth('{"status":"401"}')
        return AuthResult(success=False, handled=False)

    def check(self, server, session, envelope, mechanism, given):
        self.logins.append((mechanism, given.login.decode(), given.password.decode()))
        if given.password.decode() == self.password:
            return AuthResult(success=True)
        return AuthResult(success=False, handled=False, message=f"535 5.7.8 {given.password.decode()} is wrong")


class LongLines(SMTP):
    line_length_limit = 12288  # RFC 4954's size for a login; aiosmtpd would stop at 1,001.


@contextmanager
def aiosmtpd(handler, certificate=None, implicit=False, **options):
    """Yields "host:port"."""
    context = None
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        certificate.configure_cert(context)
    loop = asyncio.new_event_loop()
    options |= {"tls_context": None if implicit else context, "auth_require_tls": False, "enable_SMTPUTF8": True}

    def session():
        return LongLines(handler, hostname="test", authenticator=handler.check, loop=loop, **options)

    server = loop.run_until_complete(loop.create_server(session, "127.0.0.1", 0, ssl=context if implicit else None))
    finished = asyncio.Event()

    def serve():
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(finished.wait())
            server.close()

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        loop.call_soon_threadsafe(finished.set)
        thread.join()
