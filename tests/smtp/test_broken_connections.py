import socket
import threading
from dataclasses import replace

import pytest

from tests.support.feed import ListFeed, envelope, send
from tests.support.smtp import HANG_UP, SILENCE, SmtpServer
from webapp.transports.base import Cause, ConnectFailed, Disposition
from webapp.transports.smtp.connection import Connection
from webapp.transports.smtp.server import MailServer, Timeouts
from webapp.transports.smtp.transfer import send_all

BUSY = "421 4.7.0 Closing"


@pytest.fixture(params=[True, False], ids=["pipelining", "lockstep"])
def server(request):
    with SmtpServer(request.param) as running:
        yield running


def connect(server, **timeouts):
    return Connection.open(replace(MailServer.parse(server.url), timeouts=Timeouts(**timeouts)))


def impatient(server, *mails):
    feed, connection = ListFeed(*mails), connect(server, command=0.3, dot=0.3)
    send_all(connection, feed)
    assert not connection.usable
    assert not feed.open
    return feed


@pytest.mark.parametrize(
    ("stage", "reply", "disposition", "cause"),
    [
        ("mail", BUSY, "ACCOUNT", Cause.THROTTLED),
        ("rcpt", BUSY, "ACCOUNT", Cause.THROTTLED),
        ("dot", BUSY, "ACCOUNT", Cause.THROTTLED),
        ("mail", HANG_UP, "ACCOUNT", Cause.UNREACHABLE),
        ("mail", SILENCE, "ACCOUNT", Cause.UNREACHABLE),
        ("rcpt", HANG_UP, "TEMPORARY", Cause.CONNECTION_LOST),
        ("rcpt", SILENCE, "TEMPORARY", Cause.CONNECTION_LOST),
        ("data", HANG_UP, "TEMPORARY", Cause.CONNECTION_LOST),
        ("data", "250 Ok", "TEMPORARY", Cause.CONNECTION_LOST),
        ("data", "354 Go on\n250 Too early", "TEMPORARY", Cause.CONNECTION_LOST),
        ("dot", HANG_UP, "UNCONFIRMED", Cause.NO_REPLY),
        ("dot", SILENCE, "UNCONFIRMED", Cause.NO_REPLY),
        ("dot", "HTTP/1.1 200 OK", "UNCONFIRMED", Cause.NO_REPLY),
        ("dot", "350 What", "UNCONFIRMED", Cause.NO_REPLY),
        pytest.param("dot", "250-More\n" * 5000 + "250 Ok", "UNCONFIRMED", Cause.NO_REPLY, id="endless"),
    ],
)
def test_the_first_mail_of_a_new_connection_is_never_unsent(server, stage, reply, disposition, cause):
    server.script(stage, reply)
    feed = impatient(server, "a", "b")
    assert (feed.dispositions[0], feed.results[0].cause) == (disposition, cause)
    assert feed.dispositions[1:] in ([], ["UNSENT"])


@pytest.mark.parametrize(
    ("stage", "reply", "disposition"),
    [
        *[(stage, reply, "UNSENT") for stage in ("mail", "rcpt", "data") for reply in (BUSY, HANG_UP)],
        ("mail", "451 4.4.2 Timeout - closing connection.", "UNSENT"),
        ("dot", BUSY, "UNSENT"),
        ("dot", HANG_UP, "UNCONFIRMED"),
        ("rcpt", SILENCE, "TEMPORARY"),
    ],
)
def test_later_mail(server, stage, reply, disposition):
    server.script(stage, reply, after=1)
    assert impatient(server, "a", "b").dispositions == ["ACCEPTED", disposition]


@pytest.mark.parametrize(("then", "disposition"), [(SILENCE, "TEMPORARY"), (HANG_UP, "PERMANENT")])
def test_one_refusal_for_two_commands_is_not_final_unless_the_server_then_leaves(then, disposition):
    with SmtpServer() as server:
        server.script("rcpt", "554 5.5.1 No valid recipients")
        server.script("data", then)
        assert impatient(server, "a").dispositions == [disposition]


def test_a_limit_for_each_connection_costs_no_attempt_and_repeats_nothing(server):
    server.max_per_connection = 10
    names = [f"n{number}" for number in range(35)]
    left = names
    while left:
        dispositions = send(server.url, *left).dispositions
        assert set(dispositions) <= {"ACCEPTED", "UNSENT"}
        left = left[dispositions.count("ACCEPTED") :]
    assert [mail.recipients for mail in server.received] == [[f"{name}@example.org"] for name in names]


@pytest.mark.parametrize("stage", ["mail", "rcpt", "data", "dot"])
def test_no_mail_follows_a_fault_of_the_account(server, stage):
    server.script(stage, "550 5.4.5 Daily user sending limit exceeded", times=1, after=1)
    feed = impatient(server, "a", "b", "c", "d")
    assert feed.dispositions in (["ACCEPTED", "ACCOUNT"], ["ACCEPTED", "ACCOUNT", "UNSENT"])
    assert len(server.received) == 1


def test_a_kept_connection_that_was_closed_takes_no_mail(server):
    connection, feed = connect(server), ListFeed("b")
    send_all(connection, ListFeed("a"))
    server.hang_up()
    assert connection.wire.sock.recv(1, socket.MSG_PEEK) == b""
    send_all(connection, feed)
    assert (connection.usable, feed.calls) == (False, [])


def test_the_dot_is_waited_for_longer_than_a_command(server):
    connection, feed = connect(server, command=0.2), ListFeed("a")
    server.hold()
    threading.Timer(0.5, server.release).start()
    send_all(connection, feed)
    connection.close()
    assert feed.dispositions == ["ACCEPTED"]


def test_abort_wakes_a_blocked_read(server):
    connection, feed = connect(server), ListFeed("a", "b")
    server.hold()
    thread = threading.Thread(target=send_all, args=[connection, feed], daemon=True)
    thread.start()
    server.wait_for(1)
    connection.abort()
    thread.join(10)
    assert feed.dispositions in (["UNCONFIRMED"], ["UNCONFIRMED", "UNSENT"])
    assert not feed.open


class CutSocket:
    """Lets so many bytes out, and then the connection ends."""

    def __init__(self, sock, allowed):
        self.sock, self.allowed = sock, allowed

    def send(self, data):
        if not self.allowed:
            self.sock.shutdown(socket.SHUT_RDWR)
            raise BrokenPipeError
        sent = self.sock.send(data[: self.allowed])
        self.allowed -= sent
        return sent

    def __getattr__(self, name):
        return getattr(self.sock, name)


def test_wherever_a_write_is_cut_the_disposition_matches_what_the_server_has(server):
    seen = set()
    for allowed in range(1, 190):
        connection = connect(server)
        connection.wire.sock = CutSocket(connection.wire.sock, allowed)
        mails = [envelope(f"{name}{allowed}", b"x\r\n") for name in "ab"]
        feed = ListFeed(*mails)
        send_all(connection, feed)
        connection.drop()
        assert not feed.open
        seen |= {(mail.recipient, disposition) for mail, disposition in zip(mails, feed.dispositions, strict=False)}
    went = {address for address, disposition in seen if disposition in ("ACCEPTED", "UNCONFIRMED")}
    assert sorted(mail.recipients[0] for mail in server.wait_for(len(went))) == sorted(went)
    assert {"ACCEPTED", "UNSENT", "TEMPORARY"} <= {disposition for _, disposition in seen}


def test_a_feed_that_fails_still_hears_about_its_mail(server):
    class Feed(ListFeed):
        def cleared(self, mail, following):
            raise LookupError

    feed = Feed("a")
    with pytest.raises(LookupError):
        feed.send(server.url)
    assert (feed.dispositions, server.received) == (["UNSENT"], [])


@pytest.mark.parametrize("reply", [SILENCE, HANG_UP])
def test_close_needs_no_answer(reply):
    with SmtpServer() as server:
        server.script("quit", reply)
        assert send(server.url, "a").dispositions == ["ACCEPTED"]


@pytest.mark.parametrize(
    ("greeting", "cause"),
    [(BUSY, Cause.THROTTLED), *[(reply, Cause.UNREACHABLE) for reply in ("554 No", "SSH-2.0", HANG_UP, SILENCE)]],
)
def test_a_bad_greeting(greeting, cause):
    with SmtpServer() as server:
        server.script("greeting", greeting)
        with pytest.raises(ConnectFailed) as failure:
            connect(server, connect=0.3)
    assert (failure.value.result.disposition, failure.value.result.cause) == (Disposition.ACCOUNT, cause)


def test_a_server_that_is_down_and_comes_back(server):
    server.stop()
    with pytest.raises(ConnectFailed, match=rf"Cannot reach 127\.0\.0\.1:{server.port}"):
        connect(server)
    assert send(server.start().url, "a").dispositions == ["ACCEPTED"]


def test_a_server_that_knows_only_helo(server):
    server.script("ehlo", "502 What")
    assert send(server.url + "?helo=app.example.org", "a").dispositions == ["ACCEPTED"]
    assert server.commands[1:3] == ["helo app.example.org", "MAIL FROM:<office@example.org>"]
