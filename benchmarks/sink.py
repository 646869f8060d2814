"""A loopback SMTP server that only counts, behind a simulated link. It runs as a process of its own.

The round trip is charged once for each flight of commands, so pipelining gains what it would on a real network.
"""

import argparse
import asyncio
import json
import re
import smtplib
import subprocess
import sys
import time
from contextlib import contextmanager

from tests.support.services import free_port, is_listening, wait_until

WATCHED = re.compile(rb"<(watch[^@]*)@")  # The acceptance time of mail to such an address is kept.


class Session(asyncio.Protocol):
    def __init__(self, options, figures):
        self.options, self.figures = options, figures
        self.buffer, self.in_data, self.watched = b"", False, None

    def connection_made(self, transport):
        self.transport = transport
        self.reply(b"220 sink\r\n", trips=1.5)  # The TCP handshake comes before the greeting's own trip.

    def reply(self, text, trips=1):
        if delay := self.options.rtt_ms * trips / 1000:
            asyncio.get_running_loop().call_later(delay, self.write, text)
        else:
            self.write(text)

    def write(self, text):
        if not self.transport.is_closing():
            self.transport.write(text)

    def data_received(self, data):
        self.buffer += data
        replies = b""
        while True:
            piece, end, rest = self.buffer.partition(b"\r\n.\r\n" if self.in_data else b"\r\n")
            if not end:
                break
            self.buffer = rest
            replies += self.accept(piece) if self.in_data else self.command(piece)
        if replies:
            self.reply(replies)

    def accept(self, message):
        self.in_data = False
        self.figures["accepted"] += 1
        self.figures["bytes"] += len(message)
        self.figures["last"] = time.time()
        if self.watched:
            self.figures["watched"][self.watched[1].decode()] = self.figures["last"]
        return b"250 2.0.0 queued as %d\r\n" % self.figures["accepted"]

    def command(self, line):
        match line[:4].upper():
            case b"EHLO":
                return b"250-sink\r\n" + b"250-PIPELINING\r\n" * self.options.pipelining + b"250 8BITMIME\r\n"
            case b"RCPT":
                self.watched = WATCHED.search(line)
            case b"DATA":
                self.in_data = True
                return b"354 go on\r\n"
            case b"QUIT":
                return b"221 bye\r\n"
            case b"XFIG":
                self.transport.write(b"250 %s\r\n" % json.dumps(self.figures).encode())
                return b""
        return b"250 ok\r\n"


class Sink:
    def __init__(self, port):
        self.port, self.url = port, f"smtp://127.0.0.1:{port}"
        self._client = smtplib.SMTP("127.0.0.1", port, local_hostname="figures")

    def figures(self):
        self._client.putcmd("XFIG")
        return json.loads(self._client.sock.makefile("rb").readline()[4:])

    def wait_for(self, accepted, seconds=600):
        """The figures, once this many mails have been accepted."""
        deadline = time.monotonic() + seconds
        while (figures := self.figures())["accepted"] < accepted:
            if time.monotonic() > deadline:
                raise TimeoutError(f"only {figures['accepted']} of {accepted} mails arrived")
            time.sleep(0.05)
        return figures


@contextmanager
def running(rtt_ms=0, pipelining=True):
    port = free_port()
    command = [sys.executable, "-m", "benchmarks.sink", str(port), str(rtt_ms), str(int(pipelining))]
    with subprocess.Popen(command) as process:
        try:
            wait_until(lambda: is_listening(port), what="the sink")
            yield Sink(port)
        finally:
            process.kill()


async def serve(options):
    figures = {"accepted": 0, "bytes": 0, "last": 0.0, "watched": {}}
    server = await asyncio.get_running_loop().create_server(
        lambda: Session(options, figures), "127.0.0.1", options.port
    )
    await server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, kind in (("port", int), ("rtt_ms", float), ("pipelining", int)):
        parser.add_argument(name, type=kind)
    asyncio.run(serve(parser.parse_args()))
