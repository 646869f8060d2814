"""A loopback SMTP server for tests, with faults on request.

The start of a recipient's local part picks a fault:

    reject      550 5.1.1 at RCPT
    tempfail    451 at RCPT, always
    flaky       451 at RCPT the first time
    spam        554 5.7.1 after the dot
    drop        the first copy is stored, then the server hangs up without a reply
    dropalways  the same for every copy
    hang        no reply to RCPT
"""

import re
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from email import message_from_bytes, policy
from functools import cached_property

HANG_UP = "<hang up>"
SILENCE = "<silence>"
STAGES = ("greeting", "ehlo", "mail", "rcpt", "data", "dot", "rset", "quit")


@dataclass
class Received:
    sender: str
    recipients: list[str]
    data: bytes

    @cached_property
    def message(self):
        return message_from_bytes(self.data, policy=policy.default)

    @property
    def text(self):
        return self.message.get_body(("plain",)).get_content().replace("\r\n", "\n")


class SmtpServer:
    def __init__(self, pipelining=True, rtt=0, max_connections=0, max_per_connection=0, port=0):
        """`rtt` is in seconds, and is charged once for each flight of commands."""
        self.extensions = ["8BITMIME", "SMTPUTF8", "SIZE 52428800", *["PIPELINING"] * pipelining]
        self.rtt = rtt
        self.max_connections = max_connections
        self.max_per_connection = max_per_connection
        self.port = port
        self.received = []
        self.commands = []
        self.connections = self.peak_open = self.flights = 0
        self.changed = threading.Condition()
        self.released = threading.Event()
        self.released.set()
        self._open = set()
        self._scripts = []
        self._faulted = set()
        self._listener = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.stop()

    @property
    def url(self):
        return f"smtp://127.0.0.1:{self.port}"

    @property
    def open_connections(self):
        return len(self._open)

    def start(self):
        if not self._listener:
            self._listener = socket.create_server(("127.0.0.1", self.port))
            self.port = self._listener.getsockname()[1]
            self._acceptor = threading.Thread(target=self._accept, args=[self._listener], daemon=True)
            self._acceptor.start()
        return self

    def stop(self):
        listener, self._listener = self._listener, None
        if listener:
            socket.create_connection(("127.0.0.1", self.port)).close()  # Wakes the thread in accept.
            self._acceptor.join()
            listener.close()
        self.hang_up()
        self.release()

    def hang_up(self):
        """Cut every open connection."""
        with self.changed:
            for sock in self._open:
                with suppress(OSError):
                    sock.shutdown(socket.SHUT_RDWR)

    def to(self, address):
        return [mail for mail in self.received if address in mail.recipients]

    def wait_for(self, count, timeout=10):
        with self.changed:
            arrived = self.changed.wait_for(lambda: len(self.received) >= count, timeout)
        assert arrived, f"{len(self.received)} of {count} mails arrived"
        return self.received

    def script(self, stage, reply, times=None, after=0):
        """Force a reply, HANG_UP or SILENCE, from the `after`+1st time on. Only a refusal of the dot stores nothing."""
        assert stage in STAGES
        with self.changed:
            self._scripts.append({"stage": stage, "reply": reply, "times": times, "after": after})

    def script_clear(self):
        with self.changed:
            self._scripts.clear()

    def hold(self):
        """Go on storing mail, but do not answer the dot until `release`."""
        self.released.clear()

    def release(self):
        self.released.set()

    def scripted(self, stage):
        with self.changed:
            for entry in self._scripts:
                if entry["stage"] != stage or entry["times"] == 0:
                    continue
                if entry["after"]:
                    entry["after"] -= 1
                    continue
                entry["times"] = entry["times"] and entry["times"] - 1
                return entry["reply"]
        return None

    def first_time(self, recipient):
        with self.changed:
            new = recipient not in self._faulted
            self._faulted.add(recipient)
        return new

    def _accept(self, listener):
        while (sock := listener.accept()[0]) and self._listener:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self.changed:
                self._open.add(sock)
                self.connections += 1
                self.peak_open = max(self.peak_open, len(self._open))
                crowded = 0 < self.max_connections < len(self._open)
            threading.Thread(target=self._serve, args=[sock, crowded], daemon=True).start()
        sock.close()

    def _serve(self, sock, crowded):
        session = Session(self, sock)
        with sock, suppress(OSError):
            try:
                session.run("421 4.7.0 Too many connections" if crowded else self.scripted("greeting") or "220 test")
            finally:
                with self.changed:  # Before the last words, so that a client that reconnects is not counted twice.
                    self._open.discard(sock)
            session.flush()
            sock.shutdown(socket.SHUT_WR)
            while sock.recv(65536):  # Closing with input unread would reset the connection and lose those words.
                pass


class Session:
    def __init__(self, server, sock):
        self.server, self.sock = server, sock
        self.unread = self.unsent = b""
        self.sender, self.recipients = None, []
        self.stored = 0

    def run(self, reply):
        while reply != HANG_UP:
            if reply == SILENCE:
                self.flush()
                while self.sock.recv(65536):
                    pass
                return
            self.unsent += "\r\n".join([*reply.splitlines(), ""]).encode()
            if reply.startswith(("421", "221")):
                return
            reply = self.message() if reply.startswith("354") else self.command(self.read(b"\r\n").decode())

    def flush(self):
        if self.unsent:
            self.server.flights += 1
            if self.server.rtt:
                time.sleep(self.server.rtt)
            self.sock.sendall(self.unsent)
            self.unsent = b""

    def read(self, end):
        while end not in self.unread:
            self.flush()
            if not (data := self.sock.recv(1 << 20)):
                raise ConnectionError
            self.unread += data
        piece, _, self.unread = self.unread.partition(end)
        return piece

    def command(self, line):
        self.server.commands.append(line)
        verb = line[:4].lower()
        address = "".join(re.findall("<(.*)>", line))
        if forced := self.server.scripted(verb):
            return forced
        match verb:
            case "ehlo":
                return "".join(f"250-{name}\n" for name in ["test", *self.server.extensions]) + "250 HELP"
            case "mail":
                return self.mail(address)
            case "rcpt":
                return self.rcpt(address)
            case "data":
                return "354 Go on" if self.recipients else "554 5.5.1 No valid recipients"
            case "rset":
                self.sender, self.recipients = None, []
            case "quit":
                return "221 Bye"
        return "250 Ok" if verb in ("rset", "helo", "noop") else "502 5.5.2 Not implemented"

    def mail(self, address):
        if self.sender is not None:
            return "503 5.5.1 Nested MAIL"
        if 0 < self.server.max_per_connection <= self.stored:
            return "421 4.7.0 Too many messages on this connection"
        self.sender = address
        return "250 Ok"

    def rcpt(self, address):
        if self.sender is None:
            return "503 5.5.1 MAIL first"
        if address.startswith("reject"):
            return "550 5.1.1 No such user"
        if address.startswith("tempfail") or (address.startswith("flaky") and self.server.first_time(address)):
            return "451 4.3.0 Try again later"
        if address.startswith("hang"):
            return SILENCE
        self.recipients.append(address)
        return "250 Ok"

    def message(self):
        server = self.server
        self.unread = b"\r\n" + self.unread
        data = (self.read(b"\r\n.\r\n") + b"\r\n").replace(b"\r\n.", b"\r\n")[2:]
        mail = Received(self.sender, self.recipients, data)
        self.sender, self.recipients = None, []
        reply = server.scripted("dot") or self.fault(mail.recipients)
        if not (reply or "").startswith(("4", "5")):
            self.stored += 1
            with server.changed:
                server.received.append(mail)
                reply = reply or f"250 2.0.0 Queued as {len(server.received)}"
                server.changed.notify_all()
        server.released.wait()
        return reply

    def fault(self, recipients):
        for address in recipients:
            if address.startswith("spam"):
                return "554 5.7.1 Message refused as spam"
            if address.startswith("dropalways") or (address.startswith("drop") and self.server.first_time(address)):
                return HANG_UP
        return None if recipients else "554 5.5.1 No valid recipients"
