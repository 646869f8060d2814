"""A token service that misbehaves must neither hold up sending nor get the secrets sent elsewhere."""

import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import pytest

from tests.support.services import free_port
from webapp.transports.base import Cause
from webapp.transports.oauth import NoToken, TokenSource

TOKEN = b'{"access_token": "granted", "expires_in": "3600"}'


class Service(BaseHTTPRequestHandler):
    """The path says how it answers."""

    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.asked.append((self.path, dict(parse_qsl(form, keep_blank_values=True))))
        if self.path == "/silent":
            self.server.ended.wait()
            return
        self.send_response(307 if self.path == "/moved" else 200)
        self.send_header("Location", "/token")
        self.end_headers()
        with suppress(OSError):
            while self.path == "/endless":
                self.wfile.write(b" " * 4096)
            self.wfile.write({"/token": TOKEN, "/page": b"<html>"}.get(self.path, b""))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as http:
        http.asked, http.ended = [], threading.Event()
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        yield http
        http.ended.set()
        http.shutdown()


def source(service, path, **options):
    url = f"http://127.0.0.1:{service.server_port}{path}"
    given = {"oauth": "microsoft", "client_id": "app", "refresh_token": "first", "token_url": url}
    return TokenSource.from_options(given | options)


@pytest.mark.parametrize("path", ["/moved", "/silent", "/endless", "/page"])
def test_a_service_that_gives_no_answer_is_soon_left_and_asked_only_once(service, path):
    began = time.monotonic()
    with pytest.raises(NoToken, match=r"No usable answer from the token service at 127\.0\.0\.1") as failure:
        source(service, path, client_secret="hunter2").token(1)
    assert time.monotonic() - began < 10
    assert failure.value.cause is Cause.UNREACHABLE
    assert [asked for asked, _ in service.asked] == [path]


def test_a_client_with_no_secret_sends_none(service):
    assert source(service, "/token").token(5) == "granted"
    scope = "https://outlook.office.com/SMTP.Send offline_access"
    form = {"grant_type": "refresh_token", "client_id": "app", "refresh_token": "first", "scope": scope}
    assert service.asked == [("/token", form)]


def test_a_proxy_in_the_environment_is_not_given_the_secrets(service, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    assert source(service, "/token").token(5) == "granted"


def test_authlib_is_not_imported_until_a_token_is_needed():
    code = "import sys, webapp.core, webapp.transports.oauth; print({'authlib', 'httpx2'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
