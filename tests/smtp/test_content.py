import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.secure_smtp import Handler, aiosmtpd
from tests.support.smtp import SmtpServer
from tests.support.transport import message, send
from webapp.transports.base import Cause

UTF8_BODY = "Subject: Hi\r\n\r\nGrüße\r\n".encode()
UTF8_HEADER = "Reply-To: zoë@example.org\r\n\r\nHi\r\n".encode()


@pytest.mark.parametrize("pipelining", [True, False])
def test_lines_arrive_as_they_were_written(pipelining):
    handler = Handler(pipelining=pipelining)

    @settings(derandomize=True, max_examples=25, deadline=None, database=None)
    @given(st.lists(st.sampled_from([b".", b"..", b"", b".a", b"QUIT", b"x" * 998]), min_size=1))
    @example([b".", b"QUIT", b"."])
    def check(lines):
        data = b"\r\n".join([*lines, b""])
        assert send(f"smtp://{host}", message(data=data), message(data=data)).dispositions == ["ACCEPTED"] * 2
        assert [mail.content for mail in handler.received[-2:]] == [data, data]

    with aiosmtpd(handler) as host:
        check()


@pytest.mark.parametrize(
    ("mail", "options"),
    [
        (message(), []),
        (message(data=UTF8_BODY), ["BODY=8BITMIME"]),
        (message("zoë"), ["SMTPUTF8"]),
        (message(data=UTF8_HEADER), ["SMTPUTF8", "BODY=8BITMIME"]),
    ],
)
def test_extensions_are_used_only_when_needed(mail, options):
    handler = Handler()
    with aiosmtpd(handler) as host:
        send(f"smtp://{host}", mail)
    [got] = handler.received
    assert (got.rcpt_tos, got.content) == ([mail.recipient], mail.data)
    assert got.mail_options == [f"SIZE={len(mail.data)}", *options]


@pytest.mark.parametrize(
    ("mail", "cause"),
    [
        (message("zoë"), Cause.NEEDS_SMTPUTF8),
        (message(data=UTF8_BODY), Cause.NEEDS_SMTPUTF8),
        (message(data=b"x\r\n" * 100), Cause.TOO_LARGE),
        (message("a@example.org>\r\nRCPT TO:<b@example.org"), Cause.RECIPIENT_REFUSED),
    ],
)
def test_mail_that_the_server_cannot_take_fails_alone(mail, cause):
    handler = Handler(pipelining=True, without=["SMTPUTF8", "8BITMIME"])
    with aiosmtpd(handler, data_size_limit=200) as host:
        source = send(f"smtp://{host}", "a", mail, "b")
    assert (source.dispositions, source.results[0].cause) == (["PERMANENT", "ACCEPTED", "ACCEPTED"], cause)
    assert len(handler.received) == 2


@pytest.mark.parametrize("sender", ["büro@example.org", "a@example.org\r\n"])
def test_a_sender_that_cannot_be_used_does_not_fail_the_queue(sender):
    with SmtpServer() as server:
        server.extensions.remove("SMTPUTF8")
        source = send(server.url, message(sender=sender), "b")
    assert (source.dispositions, source.results[0].cause) == (["ACCOUNT"], Cause.SENDER)


def test_a_message_without_a_last_line_end_gets_one():
    with SmtpServer() as server:
        send(server.url, message(data=b"Subject: Hi\r\n\r\nBye"))
    assert server.received[0].text == "Bye\n"
