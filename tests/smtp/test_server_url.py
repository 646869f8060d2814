import traceback

import pytest

from tests.support.transport import transport
from webapp.errors import UserError
from webapp.transports.smtp.server import Timeouts, Tls


def server_at(url):
    return transport(url).server


@pytest.mark.parametrize(
    ("url", "label", "tls"),
    [
        ("smtp://mail.example.org", "mail.example.org:587", Tls.REQUIRED),
        ("smtp://localhost.example.org:25/", "localhost.example.org:25", Tls.REQUIRED),
        ("smtp://mail.example.org?tls=off", "mail.example.org:587", Tls.OFF),
        ("smtps://bücher.example\n", "xn--bcher-kva.example:465", Tls.IMPLICIT),
        ("smtp://localhost:25", "localhost:25", Tls.OPTIONAL),
        ("smtp://[::1]:25?tls=on", "[::1]:25", Tls.REQUIRED),
    ],
)
def test_host_port_and_tls(url, label, tls):
    server = server_at(url)
    assert (server.label, server.tls) == (label, tls)


def test_credentials_are_decoded_and_kept_out_of_sight():
    server = server_at("smtp://me@example.org:hunter2%2F+@%C3%A4@mail.example.org")
    assert (server.user, server.password) == ("me@example.org", "hunter2/+@ä")
    with_token = server_at("smtp://me@h?oauth=google&client_id=a&client_secret=hunter2&refresh_token=hunter2")
    assert "hunter2" not in repr([server, with_token, with_token.tokens])


def test_timeouts():
    assert server_at("smtp://h").timeouts == Timeouts(30, 60, 600)
    assert server_at("smtp://h?timeout=2.5").timeouts == Timeouts(2.5, 2.5, 2.5)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("hunter2@mail.example.org", "must start with"),
        ("smtp://me:hunter2@", "needs a host"),
        ("smtp://me:hunter2@h:0", "port above 0"),
        ("smtp://me:hunter2@h:99999", "cannot be read"),
        ("smtp://me:hunter2/x@h", "%2F"),
        ("smtp://me:[hunter2]@h", "%5B"),
        ("smtp://me:12?hunter2=@h", "%3F"),
        ("smtp://me:12#hunter2@h", "%23"),
        ("smtp://hunter2@h", "both a user name and a password"),
        ("smtp://h?verify=hunter2", "Unknown option verify"),
        ("smtp://h?hunter2", "Unknown option"),
        ("smtp://h?tls=no", "on or off"),
        ("smtp://h?tls=on&tls=off", "exactly one value"),
        ("smtps://h?tls=off", "cannot go with"),
        ("smtp://h?ca=missing.pem", "missing.pem cannot be read"),
        ("smtp://h?helo=a%0D%0Ab", "host name"),
        *[(f"smtp://h?timeout={value}", "seconds") for value in ("0", "nan", "-1", "9999")],
        ("smtp://me@h?client_secret=hunter2", "google or microsoft"),
        ("smtp://me@h?oauth=google&client_secret=hunter2", "needs client_id, refresh_token"),
        ("smtp://me@h?oauth=microsoft&client_id=a&client_secret=hunter2", "needs tenant"),
        ("smtp://me:hunter2@h?oauth=microsoft&client_id=a&refresh_token=b", "no password"),
        ("smtp://me@h?oauth=microsoft&client_id=a&refresh_token=b&token_url=http://example.org", "https://"),
    ],
)
def test_a_refusal_names_its_cause_and_no_secret(url, cause):
    with pytest.raises(UserError, match=cause) as refusal:
        transport(url)
    assert "hunter2" not in "".join(traceback.format_exception(refusal.value))
