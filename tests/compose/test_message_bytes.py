import re
from datetime import UTC, datetime
from email import message_from_bytes, policy
from email.header import decode_header, make_header

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from webapp.errors import UserError
from webapp.mail.mime.message import Attachment, Mailbox, build_pair, wire_address
from webapp.mail.mime.reading import read_message

MAIL = {
    "sender": Mailbox("Riverside", "desk@example.org"),
    "recipient": Mailbox("Zoë", "zoe@example.org"),
    "reply_to": None,
    "subject": "Hello",
    "text": "Text\n",
    "html": "<p>Text</p>",
    "message_id": "<1@example.org>",
    "date": datetime(2027, 5, 3, 12, tzinfo=UTC),
    "headers": {},
    "attachments": [],
}
AWKWARD = [" ", "\t", "\n", "\r", "\r\n", ".", "=", "=20", "é", "😀", "\0", '"', "\\", ",", "=?utf-8?q?x?="]
LONG = ["x" * 70, "x" * 74, "x" * 1000, "word " * 20, "\n--=_postbook_alternative\n"]
texts = st.lists(st.sampled_from(AWKWARD + LONG) | st.text(max_size=8), max_size=12).map("".join)
seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)


def built(**changes):
    return build_pair(**MAIL | changes, secrets={})[0]


def parsed(data):
    assert data.isascii()
    assert b"\0" not in data
    assert data.endswith(b"\r\n")
    assert not re.search(rb"\r(?!\n)|(?<!\r)\n", data)
    assert max(map(len, data.split(b"\r\n"))) <= 998
    message = message_from_bytes(data, policy=policy.default)
    for part in message.walk():
        assert not part.defects
        assert not any(value.defects for value in part.values())
        if part["Content-Transfer-Encoding"] in ("quoted-printable", "base64"):
            assert all(len(line) <= 76 for line in part.get_payload().split("\r\n"))
    return message


def unix(text):
    return re.sub(r"\r\n?", "\n", text)


def flat(text):
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text).strip()


@seeded
@given(text=texts, html=texts)
@example(text="é\n" + "x" * 75 + " \n", html="é\n" + "x" * 74 + "\t")
def test_any_body_is_read_back(text, html):
    data = built(text=text, html=html)
    parsed(data)
    shown = read_message(data)
    assert (shown.text, shown.html) == (unix(text), unix(html))


@seeded
@given(texts)
def test_any_subject_is_read_back_on_one_line(subject):
    assert parsed(built(subject=subject))["Subject"] == flat(subject)


@seeded
@given(texts)
def test_any_name_is_read_back_beside_one_address(name):
    data = built(recipient=Mailbox(name, "zoe@example.org"))
    (mailbox,) = parsed(data)["To"].addresses
    assert mailbox.addr_spec == "zoe@example.org"
    raw = message_from_bytes(data)["To"]
    if raw.startswith("=?"):  # The newer parser keeps the space between encoded words, against RFC 2047.
        assert str(make_header(decode_header(raw)[:1])) == flat(name[:200])
    else:
        assert mailbox.display_name == flat(name[:200])


@pytest.mark.parametrize("name", ["a.pdf", 'Plan "B"; ü.pdf', "日本語" * 40 + ".txt", "a\r\nX: y.txt"])
def test_attachment_keeps_its_name_and_bytes(name):
    (part,) = parsed(built(attachments=[Attachment(name, "application/pdf", bytes(range(256)))])).iter_attachments()
    assert (part.get_filename(), part.get_content()) == (flat(name), bytes(range(256)))


@pytest.mark.parametrize("content_type", ["message/rfc822", "multipart/mixed", "a/b\r\nBcc: x", ""])
def test_unusable_content_type_becomes_plain_bytes(content_type):
    (part,) = parsed(built(attachments=[Attachment("a", content_type, b"x")])).iter_attachments()
    assert part.get_content_type() == "application/octet-stream"


def test_logo_is_related_to_the_html_and_shown_inline():
    files = [Attachment("l.png", "image/png", b"PNG", "logo@x"), Attachment("e.ics", "text/calendar; method=X", b"12")]
    data = built(html='<img src="cid:logo@x">', attachments=files)
    types = " ".join(part.get_content_subtype() for part in parsed(data).walk())
    assert types == "mixed alternative plain related html png calendar"
    shown = read_message(data)
    assert shown.html == '<img src="data:image/png;base64,UE5H">'
    assert shown.attachments == [("e.ics", 2)]


def test_line_break_starts_no_header():
    attack = "Party\r\nBcc: eve@example.org\n"
    message = parsed(built(subject=attack, sender=Mailbox(attack, "a@example.org"), headers={"X-Note": attack}))
    assert message["Bcc"] is None
    assert message["Subject"] == message["X-Note"] == "Party Bcc: eve@example.org"


def test_needs_nothing_from_a_relay():
    message = parsed(built(reply_to="help@example.org"))
    assert message["Date"].datetime == MAIL["date"]
    fields = ("Message-ID", "MIME-Version", "Auto-Submitted", "Reply-To")
    assert [message[field] for field in fields] == ["<1@example.org>", "1.0", "auto-generated", "help@example.org"]


def test_urls_and_references_stay_whole():
    url, ids = f"<https://example.org/{'a' * 200}?x=?y>", [f"<{n}{'b' * 90}@example.org>" for n in range(20)]
    data = built(headers={"List-Unsubscribe": url, "References": " ".join(ids)})
    assert f"List-Unsubscribe: {url}\r\n".encode() in data
    assert parsed(data)["References"].split() == ids


@pytest.mark.parametrize("headers", [{"Bcc": "a@b.c"}, {"X: y": "z"}, {"List-Help": "<" + "a" * 1000 + ">"}])
def test_unusable_header_is_refused(headers):
    with pytest.raises(UserError):
        built(headers=headers)


def test_international_addresses():
    assert wire_address("a@faß.de") == "a@xn--fa-hia.de"
    data = built(recipient=Mailbox("", "zoë@bücher.de"))
    assert "To: zoë@xn--bcher-kva.de\r\n".encode() in data
    assert dict(read_message(data).headers)["To"] == "zoë@xn--bcher-kva.de"


@pytest.mark.parametrize("address", ["", "a", "a@b\r\nBcc: c@d", "a@b\n", "a@b, c@d", "a@b>", "a\0@b", "a@☃.net"])
def test_what_is_no_address_is_refused(address):
    with pytest.raises(UserError):
        wire_address(address)


@seeded
@given(before=texts, after=texts, length=st.integers(1, 30))
def test_token_reaches_the_wire_only(before, after, length):
    secrets = {"HOLDER1": "Qz_7.-" * length, "HOLDER12": "other"}
    content = f"{before}/HOLDER1/{after}HOLDER12HOLDER1"
    changes = {"text": content, "html": content, "subject": "é HOLDER1", "headers": {"List-Unsubscribe": "<x/HOLDER1>"}}
    wire, stored = build_pair(**MAIL | changes, secrets=secrets)
    for data, first, second in ((wire, *secrets.values()), (stored, "link-removed", "link-removed")):
        assert parsed(data)["List-Unsubscribe"] == f"<x/{first}>"
        shown = read_message(data)
        assert shown.text == shown.html == unix(f"{before}/{first}/{after}{second}{first}")
        assert shown.subject == f"é {first}"
    assert b"Qz_7" not in stored.replace(b"=\r\n", b"")


def test_stored_copy_differs_in_the_token_alone():
    wire, stored = build_pair(**MAIL | {"text": "é" * 90 + "HOLDER" + "é" * 90}, secrets={"HOLDER": "token"})
    assert wire.replace(b"token", b"link-removed") == stored != wire


def test_without_secrets_there_is_one_copy():
    wire, stored = build_pair(**MAIL, secrets={})
    assert wire is stored
