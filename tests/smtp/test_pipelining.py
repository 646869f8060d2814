import pytest

from tests.support.feed import ListFeed, envelope, send
from tests.support.smtp import SmtpServer
from webapp.transports.smtp.connection import Connection
from webapp.transports.smtp.server import MailServer
from webapp.transports.smtp.transfer import send_all


@pytest.mark.parametrize(("pipelining", "trips"), [(True, 1), (False, 4)])
def test_round_trips_for_each_further_mail(pipelining, trips):
    def flights(count):
        with SmtpServer(pipelining) as server:
            assert send(server.url, *["ann"] * count).dispositions == ["ACCEPTED"] * count
            return server.flights

    assert flights(21) - flights(1) == 20 * trips


def test_the_next_mail_rides_behind_the_body():
    with SmtpServer() as server:
        calls = send(server.url, "a", "b").calls
    assert ", ".join(calls) == "take a, announce a, take b, cleared a, announce b, settle a, cleared b, settle b"


def test_in_lockstep_a_refused_mail_is_never_announced():
    with SmtpServer(pipelining=False) as server:
        calls = send(server.url, "reject", "b").calls
    assert ", ".join(calls) == "take reject, settle reject, take b, announce b, cleared b, settle b"


@pytest.mark.parametrize("pipelining", [True, False])
def test_refusals_touch_only_their_own_mail(pipelining):
    with SmtpServer(pipelining) as server:
        feed = send(server.url, "reject", "a", "tempfail", "reject", "spam", "b", "spam")
    assert " ".join(feed.dispositions) == "PERMANENT ACCEPTED TEMPORARY PERMANENT PERMANENT ACCEPTED PERMANENT"
    assert [mail.recipients for mail in server.received] == [["a@example.org"], ["b@example.org"]]


def test_354_after_a_refused_recipient_gets_a_lone_dot():
    with SmtpServer() as server:
        server.script("data", "354 Go on")
        assert send(server.url, "reject", "a", "reject", "b").dispositions == ["PERMANENT", "ACCEPTED"] * 2
    assert len(server.received) == 2


def test_a_refusal_of_data_is_followed_by_a_reset():
    with SmtpServer() as server:
        server.script("data", "451 4.3.0 Not now", times=1)
        assert send(server.url, "a", "b").dispositions == ["TEMPORARY", "ACCEPTED"]


def test_a_connection_serves_again_and_again():
    with SmtpServer() as server:
        connection = Connection.open(MailServer.parse(server.url))
        for names in (["a"], [], ["reject"], ["b", "c"]):
            send_all(connection, ListFeed(*names))
        connection.close()
    assert (len(server.received), server.connections, server.commands[-1]) == (3, 1, "QUIT")
    assert not connection.usable


def test_a_mail_that_is_not_cleared_stays_here():
    class Feed(ListFeed):
        def cleared(self, mail, following):
            return mail.recipient != "b@example.org"

    with SmtpServer() as server:
        feed = Feed("a", "b", "c").send(server.url)
    assert (feed.dispositions, len(feed.waiting), len(server.received)) == (["ACCEPTED", "UNSENT", "UNSENT"], 0, 1)


def test_a_reply_of_many_lines_is_kept_whole():
    with SmtpServer() as server:
        server.script("dot", "250-2.0.0 Queued\n250-\0as 7\n250")
        assert send(server.url, envelope()).results[0].detail == "250-2.0.0 Queued\n250-as 7\n250"
