"""A feed of envelopes for testing the SMTP client. It checks the client's side of the contract as it goes."""

from collections import deque

from webapp.transports.base import Envelope
from webapp.transports.smtp.connection import Connection
from webapp.transports.smtp.server import MailServer
from webapp.transports.smtp.transfer import send_all


def envelope(to="ann", data=b"Subject: Hello\r\n\r\nHello.\r\n", sender="office@example.org"):
    return Envelope(sender, to if "@" in to else f"{to}@example.org", data)


class ListFeed:
    def __init__(self, *mails):
        self.waiting = deque(envelope(mail) if isinstance(mail, str) else mail for mail in mails)
        self.open, self.announced = set(), set()
        self.results, self.calls = [], []

    @property
    def dispositions(self):
        return [result.disposition.name for result in self.results]

    def note(self, call, mail):
        assert mail in self.open
        self.calls.append(f"{call} {mail.recipient.partition('@')[0]}")

    def take(self):
        if not self.waiting:
            return None
        mail = self.waiting.popleft()
        self.open.add(mail)
        self.note("take", mail)
        return mail

    def announce(self, mail):
        self.note("announce", mail)
        assert mail not in self.announced
        self.announced.add(mail)
        assert len(self.announced) <= 2

    def cleared(self, mail, following):
        self.note("cleared", mail)
        assert mail in self.announced
        assert self.open == {mail, following} - {None}, "all that went before is settled"
        return True

    def settle(self, mail, result):
        self.note("settle", mail)
        self.open.remove(mail)
        self.announced.discard(mail)
        self.results.append(result)

    def send(self, url):
        """Send on one new connection."""
        connection = Connection.open(MailServer.parse(url))
        try:
            send_all(connection, self)
        finally:
            connection.close()
        assert not self.open
        return self


def send(url, *mails):
    return ListFeed(*mails).send(url)
