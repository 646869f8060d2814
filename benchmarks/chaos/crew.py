"""The processes that send. Each has a mail server of its own, so that its connections can be counted by the server."""

import signal
import tempfile
from contextlib import ExitStack
from email.parser import BytesHeaderParser

from tests.support.processes import WorkerProcess
from tests.support.services import free_port, wait_until
from tests.support.smtp import SmtpServer

_ROUND_TRIP = 0.02  # Long enough for a fault to find mail on the wire.


class Member:
    """A worker on a machine of its own, or `serve`."""

    def __init__(self, crew, env):
        self._crew, self.server, self.minutes_ahead = crew, crew.enter_context(SmtpServer(rtt=_ROUND_TRIP)), 0
        self._env, self._serves = env | {"SMTP_URL": self.server.url}, "DATABASE_URL" not in env
        if not self._serves:
            self.change_machine()
        self.start()

    def change_machine(self):
        """Only the processes of one machine share a home, and with it know at once when another has ended."""
        self._env["POSTBOOK_HOME"] = self._crew.enter_context(tempfile.TemporaryDirectory())

    def start(self):
        command = ["serve", "--port", str(free_port())] if self._serves else ["worker"]
        program = ["benchmarks.chaos.wrong_clock", str(self.minutes_ahead)] if self.minutes_ahead else ["webapp"]
        self._process = WorkerProcess(self._env, ["-m", *program, *command])
        self._crew.callback(self._process.remove)

    def wait_until_ready(self):
        self._process.says("Postbook is running" if self._serves else "The worker is running.")

    def kill(self):
        """Gives how many connections it may have had."""
        connections = self.server.open_connections - self.server.connections
        self._process.kill()
        return connections + self.server.connections

    def freeze(self):
        connections = self.server.open_connections - self.server.connections
        self._process.process.send_signal(signal.SIGSTOP)
        return connections + self.server.connections

    def thaw(self):
        self._process.process.send_signal(signal.SIGCONT)

    def stop(self):
        self.wait_until_ready()
        self._process.terminate()
        assert self._process.exit_code() == 0, self._process.log

    def set_clock(self, minutes_ahead):
        if minutes_ahead != self.minutes_ahead:
            self.stop()
            self.minutes_ahead = minutes_ahead
            self.start()


class Crew(ExitStack):
    def __init__(self, env, size):
        super().__init__()
        self.members = [Member(self, env) for _ in range(size)]
        self.servers = [member.server for member in self.members]

    def wait_until_ready(self):
        for member in self.members:
            member.wait_until_ready()

    def next_to_send(self, mails, is_idle):
        """The first member to send this many more; any, if the mail runs out first."""
        before = {member: len(member.server.received) for member in self.members}

        def found():
            sent = {member: len(member.server.received) - before[member] for member in self.members}
            busiest = max(sent, key=sent.get)
            return (sent[busiest] >= mails or is_idle()) and busiest

        return wait_until(found, 120, "mail to flow")

    def log(self):
        mails = (mail for server in self.servers for mail in server.received)
        return [(mail.recipients[0], BytesHeaderParser().parsebytes(mail.data)["Message-ID"]) for mail in mails]
