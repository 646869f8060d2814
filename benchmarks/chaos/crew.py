"""The workers. Each has a mail server of its own, so that a kill's connections can be counted by the server."""

from contextlib import ExitStack
from email.parser import BytesHeaderParser

from benchmarks.chaos.judge import Kill
from tests.support.processes import WorkerProcess
from tests.support.services import wait_until
from tests.support.smtp import SmtpServer
from webapp import clock

_ROUND_TRIP = 0.02  # Long enough for a kill to find mail on the wire.


class Crew(ExitStack):
    def __init__(self, env, size):
        super().__init__()
        self._env = env
        self.servers = [self.enter_context(SmtpServer(rtt=_ROUND_TRIP)) for _ in range(size)]
        self._workers = {server: self._start(server) for server in self.servers}

    def wait_until_ready(self):
        for worker in self._workers.values():
            worker.ready()

    def next_to_send(self, mails, is_idle):
        """The server of the first worker to send this many more; of any, if the mail runs out first."""
        before = {server: len(server.received) for server in self.servers}

        def found():
            busiest = max(self.servers, key=lambda server: len(server.received) - before[server])
            return (len(busiest.received) - before[busiest] >= mails or is_idle()) and busiest

        return wait_until(found, 120, "mail to flow")

    def kill(self, server):
        connections = server.open_connections - server.connections
        self._workers[server].kill()
        kill = Kill(clock.now(), connections + server.connections)
        self._workers[server] = self._start(server)
        return kill

    def cut_connections(self):
        for server in self.servers:
            server.hang_up()

    def stop(self):
        self.wait_until_ready()
        for worker in self._workers.values():
            worker.terminate()
        for worker in self._workers.values():
            assert worker.exit_code() == 0, worker.log

    def log(self):
        mails = (mail for server in self.servers for mail in server.received)
        return [(mail.recipients[0], BytesHeaderParser().parsebytes(mail.data)["Message-ID"]) for mail in mails]

    def _start(self, server):
        worker = WorkerProcess(self._env | {"SMTP_URL": server.url})
        self.callback(worker.remove)
        return worker
