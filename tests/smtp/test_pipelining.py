import asyncio

import pytest

from tests.support.smtp import SmtpServer
from tests.support.transport import ListSource, message, send, transport


@pytest.mark.parametrize(("pipelining", "trips"), [(True, 1), (False, 4)])
def test_round_trips_for_each_further_mail(pipelining, trips):
    def flights(count):
        with SmtpServer(pipelining) as server:
            assert send(server.url, *["ann"] * count).dispositions == ["ACCEPTED"] * count
            return server.flights

    assert flights(21) - flights(1) == 20 * trips


def test_the_next_mail_is_offered_behind_the_body():
    with SmtpServer() as server:
        calls = send(server.url, "a", "b").calls
    assert ", ".join(calls) == "take a, take b, ask a, prepare b, report a, ask b, report b"


def test_in_lockstep_a_refused_mail_needs_no_permission():
    with SmtpServer(pipelining=False) as server:
        calls = send(server.url, "reject", "b").calls
    assert ", ".join(calls) == "take reject, report reject, take b, ask b, report b"


@pytest.mark.parametrize("pipelining", [True, False])
def test_refusals_touch_only_their_own_mail(pipelining):
    with SmtpServer(pipelining) as server:
        source = send(server.url, "reject", "a", "tempfail", "reject", "spam", "b", "spam")
    assert " ".join(source.dispositions) == "PERMANENT ACCEPTED TEMPORARY PERMANENT PERMANENT ACCEPTED PERMANENT"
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
    async def send_in_turns():
        connection = await transport(server.url).connect()
        for names in (["a"], [], ["reject"], ["b", "c"]):
            await connection.send(ListSource(*names))
        await connection.close()
        assert not connection.usable

    with SmtpServer() as server:
        asyncio.run(send_in_turns())
    assert (len(server.received), server.connections, server.commands[-1]) == (3, 1, "QUIT")


def test_a_mail_that_is_not_permitted_stays_here():
    class Source(ListSource):
        async def may_hand_over(self, mail):
            return mail.recipient != "b@example.org"

    with SmtpServer() as server:
        source = Source("a", "b", "c").send(server.url)
    assert (source.dispositions, len(source.waiting), len(server.received)) == (["ACCEPTED", "UNSENT", "UNSENT"], 0, 1)


def test_a_reply_of_many_lines_is_kept_whole():
    with SmtpServer() as server:
        server.script("dot", "250-2.0.0 Queued\n250-\0as 7\n250")
        assert send(server.url, message()).results[0].detail == "250-2.0.0 Queued\n250-as 7\n250"
