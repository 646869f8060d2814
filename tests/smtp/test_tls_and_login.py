from dataclasses import replace
from urllib.parse import quote

import pytest
import trustme

from tests.support.secure_smtp import Handler, aiosmtpd
from tests.support.smtp import SmtpServer
from tests.support.transport import message, send
from webapp.transports.base import Cause, ConnectFailed, Disposition

CA = trustme.CA()
CERTIFICATE = CA.issue_cert("127.0.0.1")


@pytest.fixture(scope="module")
def ca():
    with CA.cert_pem.tempfile() as path:
        yield path


def failure(url):
    with pytest.raises(ConnectFailed) as caught:
        send(url, "ann")
    assert caught.value.result.disposition is Disposition.ACCOUNT
    return caught.value.result


@pytest.mark.parametrize("pipelining", [True, False])
@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
def test_a_private_ca(ca, scheme, pipelining):
    handler, large = Handler("secret", pipelining), message(data=b"a line of text\r\n" * 50_000)
    with aiosmtpd(handler, CERTIFICATE, implicit=scheme == "smtps") as host:
        send(f"{scheme}://me:secret@{host}?ca={ca}", large, "bo", replace(large), "bo")
    assert handler.encrypted == [True] * 4
    assert handler.received[2].content == large.data


@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
@pytest.mark.parametrize(
    ("certificate", "why"), [(trustme.CA().issue_cert("127.0.0.1"), "issuer"), (CA.issue_cert("a.example"), "mismatch")]
)
def test_a_bad_certificate_gets_no_login(ca, scheme, certificate, why):
    handler = Handler("secret")
    with aiosmtpd(handler, certificate, implicit=scheme == "smtps") as host:
        result = failure(f"{scheme}://me:secret@{host}?ca={ca}")
    assert (result.cause, handler.logins, handler.received) == (Cause.TLS, [], [])
    assert why in result.detail


def test_a_private_ca_is_not_trusted_unasked():
    with aiosmtpd(Handler(), CERTIFICATE) as host:
        assert "?ca=" in failure(f"smtp://{host}?tls=on").detail


@pytest.mark.parametrize(("offered", "commands"), [([], []), (["STARTTLS"], ["STARTTLS"])])
def test_missing_or_refused_starttls_gets_no_login(offered, commands):
    with SmtpServer() as server:
        server.extensions += ["AUTH PLAIN", *offered]
        assert failure(f"smtp://me:secret@127.0.0.1:{server.port}?tls=on").cause is Cause.TLS
    assert server.commands == ["EHLO [127.0.0.1]", *commands]


def test_smtps_on_a_plain_port_says_what_to_change():
    with SmtpServer() as server:
        assert "take smtp://" in failure(f"smtps://127.0.0.1:{server.port}").detail


@pytest.mark.parametrize(("options", "encrypted"), [("", True), ("?tls=off", False)])
def test_a_local_relay_may_sign_for_itself(options, encrypted):
    handler = Handler()
    with aiosmtpd(handler, CERTIFICATE) as host:
        send(f"smtp://{host}{options}", "ann")
    assert handler.encrypted == [encrypted]


@pytest.mark.parametrize(("mechanism", "excluded"), [("PLAIN", []), ("LOGIN", ["PLAIN"])])
def test_login_with_any_characters(mechanism, excluded):
    handler = Handler("pä/ß:@ +€")
    with aiosmtpd(handler, auth_exclude_mechanism=excluded) as host:
        assert send(f"smtp://me@example.org:{quote(handler.password, '')}@{host}", "ann").dispositions == ["ACCEPTED"]
    assert handler.logins == [(mechanism, "me@example.org", handler.password)]


def test_a_wrong_password_is_tried_once_and_never_shown():
    handler = Handler("right")
    with aiosmtpd(handler) as host:
        result = failure(f"smtp://me:hunter2@{host}")
    assert (result.cause, result.detail, len(handler.logins)) == (Cause.LOGIN, "535 5.7.8 [hidden] is wrong", 1)


def test_a_server_with_no_login_says_so():
    with SmtpServer() as server:
        assert "offers no login" in failure(f"smtp://me:secret@127.0.0.1:{server.port}").detail
