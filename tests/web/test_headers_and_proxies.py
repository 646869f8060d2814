import pytest

from tests.support.web import Client
from webapp.config import Config
from webapp.web import create_app
from webapp.web.access import public
from webapp.web.client import client_address

pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)
FORWARDED = {"X-Forwarded-For": "192.0.2.1, 192.0.2.2, 192.0.2.3", "X-Forwarded-Proto": "https"}


def test_pages_are_locked_down_and_never_cached(visitor):
    headers = visitor.get("/login").headers
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]
    assert (headers["Cache-Control"], headers["Referrer-Policy"]) == ("no-store", "same-origin")
    assert {"HttpOnly", "SameSite=Lax"} <= set(headers["Set-Cookie"].split("; "))


@pytest.mark.parametrize(
    ("site", "secure"),
    [("http://localhost", False), ("https://localhost", True), ("http://postbook.example.org", True)],
)
def test_https_brings_secure_cookies_and_hsts(visitor, site, secure):
    headers = visitor.get(f"{site}/login").headers
    assert ("Secure" in headers["Set-Cookie"], "Strict-Transport-Security" in headers) == (secure, secure)


@pytest.mark.parametrize(
    ("variables", "client"),
    [
        ({}, "127.0.0.1"),
        ({"DYNO": "web.1"}, "192.0.2.3"),
        ({"TRUSTED_PROXIES": "2"}, "192.0.2.2"),
        ({"DYNO": "web.1", "TRUSTED_PROXIES": "0"}, "127.0.0.1"),
    ],
)
def test_forwarded_headers_are_believed_only_from_trusted_proxies(office, variables, client):
    app = create_app(Config.from_env(office.env | variables))
    app.add_url_rule("/client", view_func=public(lambda: client_address()))
    answer = Client(app).get("/client", headers=FORWARDED)
    assert (answer.text, "Strict-Transport-Security" in answer.headers) == (client, client != "127.0.0.1")
