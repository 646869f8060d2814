import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import trustme

from tests.support.feed import ListFeed, envelope
from tests.support.secure_smtp import Handler, aiosmtpd
from tests.support.services import wait_until
from tests.support.smtp import SmtpServer
from webapp.transports.smtp.switchboard import Switchboard


@pytest.fixture
def board():
    with closing(Switchboard()) as switchboard:
        yield switchboard


@pytest.fixture
def start(board):
    with ThreadPoolExecutor(4) as pool:
        yield lambda conversation: pool.submit(board.run, conversation)


def test_a_server_that_keeps_one_connection_waiting_holds_up_no_other(board, start):
    slow, quick = ListFeed("a"), ListFeed("b", "c")
    with SmtpServer() as held, SmtpServer() as free:
        held.hold()
        waiting = start(lambda: slow.send(held.url))
        held.wait_for(1)
        board.run(lambda: quick.send(free.url))
        assert (slow.dispositions, quick.dispositions) == ([], ["ACCEPTED"] * 2)
        held.release()
        waiting.result()
    assert slow.dispositions == ["ACCEPTED"]


def test_mail_larger_than_the_socket_takes_arrives_whole_over_tls_on_several_connections(start):
    authority, handler = trustme.CA(), Handler("secret", True)
    mails = [envelope(data=b"line of mail %d\r\n" % number * 400_000) for number in range(3)]
    with authority.cert_pem.tempfile() as ca, aiosmtpd(handler, authority.issue_cert("127.0.0.1")) as host:
        url = f"smtp://me:secret@{host}?ca={ca}"
        for sending in [start(lambda mail=mail: ListFeed(mail).send(url)) for mail in mails]:
            sending.result()
    assert sorted(one.content for one in handler.received) == [mail.data for mail in mails]


def test_work_done_aside_holds_up_no_other_conversation(board, start):
    began, go_on, results = threading.Event(), threading.Event(), []
    blocked = start(lambda: results.append(board.aside(lambda: began.set() or go_on.wait(30))))
    began.wait()
    board.run(go_on.set)
    blocked.result()
    assert results == [True]


def test_a_wait_ends_when_it_is_rung_for_or_when_its_time_is_up(board, start):
    asked, answered = [], threading.Event()
    waiting = start(lambda: board.wait_until(lambda: asked.append(1) or answered.is_set(), 600))
    wait_until(lambda: asked)
    board.run(lambda: board.wait_until(lambda: False, 0.01))
    assert not waiting.done()
    answered.set()
    board.ring()
    waiting.result(30)


@pytest.mark.parametrize("aside", [False, True])
def test_an_error_reaches_the_caller_and_the_switchboard_goes_on(board, aside):
    with pytest.raises(ZeroDivisionError):
        board.run(lambda: board.aside(lambda: 1 / 0) if aside else 1 / 0)
    done = []
    board.run(lambda: done.append(True))
    assert done


def test_closing_lets_a_conversation_finish_and_begins_no_other(board, start):
    first, second = ListFeed("a"), ListFeed("b")
    with SmtpServer() as server:
        server.hold()
        waiting = start(lambda: first.send(server.url))
        server.wait_for(1)
        board.close()
        board.run(lambda: second.send(server.url))
        server.release()
        waiting.result()
    assert (first.dispositions, second.dispositions) == (["ACCEPTED"], [])
