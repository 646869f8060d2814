import base64
from contextlib import suppress
from random import Random

import pytest

from webapp.errors import UserError
from webapp.inbound.reports import Kind, Recipient, read_report
from webapp.transports.base import Cause

RETURNED = "message/rfc822\n\nTo: Ann <ann@example.org>\nMessage-ID:\n <1@example.org>\n\nHello."


def multipart(*parts, headers=""):
    body = "".join(f"--b\nContent-Type: {part}\n" for part in ("text/plain\n\nSorry.", *parts))
    return f"{headers}Content-Type: multipart/report; boundary=b\n\n{body}--b--\n".replace("\n", "\r\n").encode()


def block(action="failed", status="5.1.1", diagnostic="550 5.1.1 No", to="rfc822; ann@example.org"):
    return f"Final-Recipient: {to}\nAction: {action}\nStatus: {status}\nDiagnostic-Code: smtp; {diagnostic}\n"


def status_part(*blocks):
    return "message/delivery-status\n\nReporting-MTA: dns; mx.example.org\n\n" + "\n".join(blocks)


def test_a_bounce():
    report = read_report(multipart(status_part(block(diagnostic="550 5.1.1 No\n  such\0 user")), RETURNED))
    assert report.message_id == "<1@example.org>"
    assert report.recipients == (
        Recipient("ann@example.org", Kind.BOUNCE, "5.1.1", "550 5.1.1 No such user", Cause.UNKNOWN_MAILBOX),
    )


@pytest.mark.parametrize(
    ("fields", "kind", "cause"),
    [
        (block("Failed (bad)", "5.0.0 (permanent)", "550 5.1.1 No"), Kind.BOUNCE, Cause.UNKNOWN_MAILBOX),
        (block("failed", "5.0.0", "550 No such user here"), Kind.BOUNCE, Cause.UNKNOWN_MAILBOX),
        (block("failed", "5.1.1", "550 5.7.1 Looks like spam"), Kind.BOUNCE, Cause.MESSAGE_REFUSED),
        (block("failed", "5.0.0", "550 No"), Kind.BOUNCE, Cause.RECIPIENT_REFUSED),
        (block("failed", "4.4.7", "450 4.1.1 User unknown"), Kind.BOUNCE, Cause.DEFERRED),
        (block("delayed", "4.2.2", "452 4.2.2 Full"), Kind.DELAYED, Cause.MAILBOX_FULL),
        (block("delayed", "5.1.1", "550 5.1.1 No"), Kind.DELAYED, Cause.DEFERRED),
        (block("relayed", "2.0.0", "250 Ok"), Kind.DELIVERED, None),
    ],
)
def test_kinds_and_causes(fields, kind, cause):
    [recipient] = read_report(multipart(status_part(fields))).recipients
    assert (recipient.kind, recipient.cause) == (kind, cause)


def test_each_recipient_is_named_as_it_was_first_given():
    forwarded = "Original-Recipient: rfc822;<bo@example.org>\n" + block(to="rfc822; bo@example.net")
    report = read_report(multipart(status_part(block(), forwarded)))
    assert [each.address for each in report.recipients] == ["ann@example.org", "bo@example.org"]


@pytest.mark.parametrize("address", ["zoë@example.org", r"zo\x{EB}@example.org"])
def test_an_international_report_in_base64(address):
    encoded = base64.encodebytes(block(to=f"utf-8; {address}").encode()).decode()
    report = read_report(multipart(f"message/global-delivery-status\nContent-Transfer-Encoding: base64\n\n{encoded}"))
    assert report.recipients[0].address == "zoë@example.org"


@pytest.mark.parametrize(
    ("headers", "parts", "expected"),
    [
        ("In-Reply-To: <2@x>\n", ["text/rfc822-headers\n\nMessage-Id: <1@x>"], "<1@x>"),
        ("In-Reply-To: <2@x>\nReferences: <3@x>\n", [], "<2@x>"),
        ("References: <0@x>\n <3@x>\n", [], "<3@x>"),
        ("Message-ID: <own@x>\n", [], None),
    ],
)
def test_where_the_message_id_is_found(headers, parts, expected):
    assert read_report(multipart(status_part(block()), *parts, headers=headers)).message_id == expected


@pytest.mark.parametrize(
    ("field", "address"), [("Original-Rcpt-To: <bo@example.org>\n", "bo@example.org"), ("", "ann@example.org")]
)
def test_a_complaint(field, address):
    report = read_report(multipart(f"message/feedback-report\n\nFeedback-Type: abuse\n{field}", RETURNED))
    assert report.message_id == "<1@example.org>"
    assert report.recipients == (Recipient(address, Kind.COMPLAINT, "", "abuse", None),)


REFUSED = {
    "not a delivery status report": b"Subject: Out of office\r\n\r\nBack on Monday.",
    "no part that": b"Content-Type: message/rfc822\r\n\r\n" + multipart(status_part(block())),
    "not a complaint": multipart("message/feedback-report\n\nFeedback-Type: not-spam", RETURNED),
    "no recipient": multipart(status_part()),
    "action is not": multipart(status_part(block("lost"))),
    "cannot be read": b"Content-Type: multipart/report; boundary*=a; boundary*0*=b\n\n",
    "2 MB": b"x" * 3_000_000,
    "50,000 lines": b"\n" * 60_000,
    "100 parts": multipart(*["text/plain\n\nx"] * 200),
    "100 recipients": multipart(status_part(*[block()] * 101)),
    "10 deep": b"".join(b"Content-Type: multipart/mixed; boundary=%d\n\n--%d\n" % (n, n) for n in range(2000)),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_their_cause(cause):
    with pytest.raises(UserError, match=cause):
        read_report(REFUSED[cause])


def test_a_damaged_report_is_refused_or_gives_text_that_can_be_stored():
    random, read = Random(1), 0
    pieces = [b"\0", b"\xff", b"\n", b"\n\n", b";", b'"', b"*", b"*0*=x''%ff;", rb"\x{D800}", rb"\x{00}", b""]
    for _ in range(1000):
        data = bytearray(multipart(status_part(block()), RETURNED))
        for _ in range(3):
            at = random.randrange(len(data))
            data[at : at + random.randrange(3)] = random.choice(pieces)
        with suppress(UserError):
            report = read_report(bytes(data))
            texts = [text for each in report.recipients for text in (each.address, each.diagnostic)]
            assert b"\0" not in "".join([report.message_id or "", *texts]).encode()
            read += 1
    assert read > 100
