"""A mail server on loopback. It keeps what it accepts in the inbox and passes nothing on."""

import asyncio
import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from aiosmtpd.smtp import SMTP, Envelope, Session

from webapp.demo.inbox import Inbox

NO_SUCH_USER = "550 5.1.1 The account that you tried to reach does not exist"
MAILBOX_FULL = "452 4.2.2 The recipient's mailbox is full"
GREYLISTED = "451 4.7.1 Greylisted, please try again later"
HANG_UP = "Takes the whole message, and ends the connection with no reply"
ACCEPT = "250 2.1.5 OK"

# For an address, what meets each mail in turn. Once these run out, its mail is accepted.
Troubles = Mapping[str, Iterator[str]]


class _Handler:
    def __init__(self, inbox: Inbox, troubles: Troubles) -> None:
        self._inbox, self._troubles = inbox, troubles

    async def handle_RCPT(  # noqa: N802
        self, _server: SMTP, _session: Session, envelope: Envelope, address: str, _options: list[str]
    ) -> str:
        fate = next(self._troubles.get(address.lower(), iter(())), ACCEPT)
        if fate not in (ACCEPT, HANG_UP):
            return fate
        envelope.rcpt_tos.append(address)
        envelope.rcpt_options.append(fate)
        return ACCEPT

    async def handle_DATA(self, server: SMTP, _session: Session, envelope: Envelope) -> str:  # noqa: N802
        for address in envelope.rcpt_tos:
            self._inbox.add(address, envelope.original_content or b"")
        if HANG_UP in envelope.rcpt_options and server.transport:
            server.transport.close()
        return "250 2.0.0 OK: kept in the demo's inbox"


@contextmanager
def listening(inbox: Inbox, troubles: Troubles) -> Iterator[str]:
    """Gives its SMTP URL. aiosmtpd's own controller cannot ask the system for a free port."""
    logging.getLogger("mail.log").setLevel(logging.ERROR)
    runner = asyncio.Runner()
    loop, stop = runner.get_loop(), asyncio.Event()
    session = partial(SMTP, _Handler(inbox, troubles), hostname="mail.example.org", enable_SMTPUTF8=True, loop=loop)
    server = runner.run(loop.create_server(session, "127.0.0.1", 0))
    thread = threading.Thread(target=loop.run_until_complete, args=[stop.wait()], name="mail server", daemon=True)
    thread.start()
    try:
        yield f"smtp://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()
        server.close()
        runner.close()
