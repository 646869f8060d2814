import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl

import pytest
import time_machine

from tests.support.secure_smtp import Handler, aiosmtpd
from tests.support.transport import send, transport
from webapp import clock
from webapp.transports.base import Cause, ConnectFailed

GOOGLE = "oauth=google&client_id=app&client_secret=s3+cret&refresh_token=1//first"
MICROSOFT_APP = "oauth=microsoft&tenant=example.org&client_id=app&client_secret=s3+cret"


class TokenService(BaseHTTPRequestHandler):
    def do_POST(self):
        service = self.server
        service.forms.append(dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode())))
        answer = {"access_token": f"token{len(service.forms)}", "expires_in": 3600} | service.answer
        self.send_response(service.status)
        self.end_headers()
        self.wfile.write(service.raw or json.dumps(answer).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def service():
    with HTTPServer(("127.0.0.1", 0), TokenService) as http, aiosmtpd(handler := Handler()) as host:
        http.forms, http.status, http.answer, http.raw, http.smtp = [], 200, {}, b"", handler
        handler.good_tokens = {"token1", "token2"}
        http.url = f"smtp://me@example.org@{host}?token_url=http://127.0.0.1:{http.server_port}/token&"
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        yield http
        http.shutdown()


def log_in(server):
    send(server)


def test_connections_share_one_token(service):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(log_in, [transport(service.url + GOOGLE)] * 4))
    assert service.smtp.logins == ["user=me@example.org\1auth=Bearer token1\1\1"] * 4
    assert service.forms == [
        {"grant_type": "refresh_token", "client_id": "app", "client_secret": "s3+cret", "refresh_token": "1//first"}
    ]


def test_microsoft_client_credentials_with_a_long_token(service):
    service.answer = {"access_token": "t" * 2000}
    service.smtp.good_tokens = {"t" * 2000}
    log_in(transport(service.url + MICROSOFT_APP))
    [form] = service.forms
    assert (form["grant_type"], form["scope"]) == ("client_credentials", "https://outlook.office365.com/.default")


def test_a_token_is_renewed_before_it_expires_with_the_newest_refresh_token(service):
    service.answer = {"refresh_token": "second"}
    server = transport(service.url + "oauth=microsoft&client_id=app&refresh_token=first")
    for minutes, asked in ((0, ["first"]), (50, ["first"]), (56, ["first", "second"])):
        with time_machine.travel(clock.now() + timedelta(minutes=minutes)):
            log_in(server)
        assert [form["refresh_token"] for form in service.forms] == asked


def test_a_refused_token_is_replaced_once(service):
    server = transport(service.url + GOOGLE)
    service.smtp.good_tokens = {"token2"}
    log_in(server)
    service.smtp.good_tokens = set()
    with pytest.raises(ConnectFailed, match="535") as failure:
        log_in(server)
    assert (failure.value.result.cause, len(service.forms)) == (Cause.LOGIN, 3)


@pytest.mark.parametrize(
    ("status", "raw", "cause", "words"),
    [
        (400, b'{"error": "invalid_grant", "error_description": "1//first"}', Cause.LOGIN, "invalid_grant [hidden]"),
        (200, b"[]", Cause.LOGIN, "no access token"),
        (429, b'{"message": "slow down"}', Cause.LOGIN, "answered 429"),
        (503, b"{}", Cause.UNREACHABLE, "503"),
        (502, b"<html>", Cause.UNREACHABLE, "No usable answer"),
    ],
)
def test_trouble_at_the_token_service(service, status, raw, cause, words):
    service.status, service.raw = status, raw
    with pytest.raises(ConnectFailed) as failure:
        log_in(transport(service.url + GOOGLE))
    assert failure.value.result.cause is cause
    assert words in failure.value.result.detail
