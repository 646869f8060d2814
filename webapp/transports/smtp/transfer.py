"""Hands mail to the server, and says truly how far each one got."""

from dataclasses import dataclass
from time import monotonic
from typing import Generic

from webapp.transports.base import Disposition, E, Feed, Result
from webapp.transports.smtp.commands import commands, dotted
from webapp.transports.smtp.connection import Connection
from webapp.transports.smtp.replies import Stage, is_farewell, judge_loss, judge_refusal
from webapp.transports.smtp.wire import Garbled, Reply

STEPS = ((Stage.MAIL, 2), (Stage.RCPT, 2), (Stage.DATA, 3))  # With the first digit of the reply that means yes.
NOT_CLEARED = Result(Disposition.UNSENT, "Held back before the message went out.")
LEFT_BEHIND = Result(Disposition.UNSENT, "The connection ended before this mail's turn.")


def send_all(connection: Connection, feed: Feed[E]) -> None:
    """Send until the feed is empty or the connection is spent. A fault of the account closes the connection."""
    if connection.usable and connection.kept and not connection.wire.is_quiet():
        connection.drop()
    _Transfer(connection, feed).run()


@dataclass(eq=False, slots=True)
class _Mail(Generic[E]):
    envelope: E
    commands: tuple[bytes, bytes, bytes]
    started: float
    stage: Stage = Stage.MAIL
    rode: bool = False  # Its commands went out behind the body of the mail before.


class _Transfer(Generic[E]):
    def __init__(self, connection: Connection, feed: Feed[E]) -> None:
        self.connection = connection
        self.feed = feed
        self.wire = connection.wire
        self.timeouts = connection.server.timeouts
        self.pipelining = "pipelining" in connection.extensions
        self.kept = connection.kept
        self.open: list[_Mail[E]] = []  # Taken and not settled, oldest first: two at most.
        self.halted = False

    def run(self) -> None:
        try:
            while self.connection.usable and (self.open or self._take()):
                if self._offer(self.open[0]):
                    self._hand_over(self.open[0])
        except BaseException as error:  # The feed's own: the network's are dealt with where they arise.
            self._lose(error)
            raise
        finally:
            self.connection.used = True
            if self.open or not self.connection.usable:
                self._hang_up()
        if self.halted:
            self.connection.close()

    def _take(self) -> _Mail[E] | None:
        while not self.halted and (envelope := self.feed.take()) is not None:
            lines = commands(self.connection, envelope)
            if not isinstance(lines, Result):
                self.open.append(_Mail(envelope, lines, monotonic()))
                return self.open[-1]
            self.halted = lines.disposition is Disposition.ACCOUNT
            self.feed.settle(envelope, lines)
        return None

    def _offer(self, mail: _Mail[E]) -> bool:
        """MAIL, RCPT and DATA. True if the server now waits for the body."""
        try:
            refusal, unanswered = self._ask(mail)
            behind = self._replies_behind(mail, refusal, unanswered) if refusal else []
        except OSError as error:
            self._lose(error)
            return False
        if refusal:
            self._refuse(refusal)
            self._reset(mail, behind)
        elif not mail.rode:
            self.feed.announce(mail.envelope)
        return refusal is None

    def _ask(self, mail: _Mail[E]) -> tuple[Reply | None, int]:
        """The first refusal, if any, and the number of commands behind it that still await their replies."""
        sent = len(STEPS) if mail.rode else 0
        for step, (mail.stage, yes) in enumerate(STEPS):
            if sent == step:
                # A connection's first MAIL goes alone. Servers answer a group at once, so silence about one
                # recipient would look like a dead server, and pause all mail.
                sent = len(STEPS) if self.pipelining and (self.kept or step) else step + 1
                self.wire.write(b"".join(mail.commands[step:sent]))
            reply = self.wire.read(self.timeouts.command)
            if reply.code // 100 != yes:
                return _refusal(reply), sent - step - 1
        if self.wire.unread:  # Said before the body, this must not pass for the reply to it.
            mail.stage = Stage.BODY
            return _refusal(self.wire.read(self.timeouts.command)), 0
        return None, 0

    def _replies_behind(self, mail: _Mail[E], refusal: Reply, unanswered: int) -> list[int]:
        """Replies are matched by counting. If one never comes, the refusal may be DATA's and not the recipient's."""
        if is_farewell(refusal):
            return []
        try:
            return [self.wire.read(self.timeouts.command).code for _ in range(unanswered)]
        except OSError as error:
            if isinstance(error, TimeoutError) and mail.stage is Stage.RCPT:
                raise
            self.connection.drop()
            return []

    def _reset(self, mail: _Mail[E], codes: list[int]) -> None:
        if mail.stage is Stage.BODY or not self.connection.usable:
            self.connection.drop()
            return
        try:
            if 354 in codes:
                if mail.stage is not Stage.RCPT:
                    raise Garbled("the server wants a body after it refused the sender")
                self.wire.write(b".\r\n")  # RFC 2920 3.1. With no recipient, nothing can be delivered.
                self.wire.read(self.timeouts.command)
            self.wire.write(b"RSET\r\n")
            if self.wire.read(self.timeouts.command).code != 250:
                self.connection.drop()
        except OSError:
            self.connection.drop()

    def _hand_over(self, mail: _Mail[E]) -> None:
        mail.stage = Stage.BODY
        following = self._take() if self.pipelining and self.connection.usable else None
        if not self.feed.cleared(mail.envelope, following.envelope if following else None):
            self.connection.drop()
            self._settle(NOT_CLEARED)
            return
        body = dotted(mail.envelope.data)
        try:
            self.wire.write(body + b"".join(following.commands) if following else body)
        except OSError as error:
            if self.wire.written >= len(body):
                mail.stage = Stage.DOT
            self._salvage(mail, error)
            return
        mail.stage = Stage.DOT
        if following:
            following.rode = True
            self.feed.announce(following.envelope)
        self._hear(mail)

    def _salvage(self, mail: _Mail[E], error: OSError) -> None:
        """A write failed. The server may have said why before it hung up."""
        if isinstance(error, TimeoutError):
            self._lose(error)
        else:
            self._hear(mail)
            self.connection.drop()

    def _hear(self, mail: _Mail[E]) -> None:
        whole = mail.stage is Stage.DOT
        try:
            reply = self.wire.read(self.timeouts.dot if whole else self.timeouts.command)
            refusal = None if whole and reply.code < 300 else _refusal(reply)
        except OSError as error:
            self._lose(error)
            return
        if refusal:
            self._refuse(refusal)
        else:
            self._settle(Result(Disposition.ACCEPTED, reply.text))

    def _refuse(self, reply: Reply) -> None:
        result = judge_refusal(self.open[0].stage, reply, kept=self.kept)
        self.halted |= result.disposition is Disposition.ACCOUNT
        if is_farewell(reply) or (result.disposition is Disposition.ACCOUNT and len(self.open) > 1):
            self.connection.drop()
        self._settle(result)

    def _lose(self, error: BaseException) -> None:
        self.connection.drop()
        if self.open:
            ours = self.connection.aborted or not isinstance(error, OSError)
            self._settle(judge_loss(self.open[0].stage, error, kept=self.kept, ours=ours))

    def _hang_up(self) -> None:
        self.connection.drop()
        while self.open:
            self._settle(LEFT_BEHIND)

    def _settle(self, result: Result) -> None:
        mail = self.open.pop(0)
        self.kept = True
        self.feed.settle(
            mail.envelope, Result(result.disposition, result.detail, result.cause, monotonic() - mail.started)
        )


def _refusal(reply: Reply) -> Reply:
    if reply.code < 400:
        raise Garbled(f"the reply is out of turn: {reply.text}")
    return reply
