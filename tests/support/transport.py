"""Driving a transport by itself, with a source that checks the transport's side of the contract as it goes."""

import asyncio
from collections import deque

from webapp.transports import accounts
from webapp.transports.base import Message


def transport(url):
    return accounts.from_env({"SMTP_URL": url}, connections=1)["default"].transport


def message(to="ann", data=b"Subject: Hello\r\n\r\nHello.\r\n", sender="office@example.org"):
    return Message(sender, to if "@" in to else f"{to}@example.org", data)


class ListSource:
    def __init__(self, *mails):
        self.waiting = deque(message(mail) if isinstance(mail, str) else mail for mail in mails)
        self.open = []
        self.results, self.calls = [], []

    @property
    def dispositions(self):
        return [result.disposition.name for result in self.results]

    def note(self, call, mail):
        assert mail in self.open
        self.calls.append(f"{call} {mail.recipient.partition('@')[0]}")

    async def take(self):
        if not self.waiting:
            return None
        self.open.append(mail := self.waiting.popleft())
        assert len(self.open) <= 2
        self.note("take", mail)
        return mail

    def prepare(self, mail):
        self.note("prepare", mail)

    async def may_hand_over(self, mail):
        self.note("ask", mail)
        assert mail is self.open[0], "all that went before is reported"
        return True

    def report(self, mail, result):
        self.note("report", mail)
        self.open.remove(mail)
        self.results.append(result)

    def send(self, to):
        """Send on one new connection to this URL or transport."""

        async def send():
            connection = await (transport(to) if isinstance(to, str) else to).connect()
            try:
                await connection.send(self)
                self.left_usable = connection.usable
            finally:
                await connection.close()

        asyncio.run(send())
        assert not self.open
        return self


def send(to, *mails):
    return ListSource(*mails).send(to)
