import socket
import threading
from contextlib import contextmanager

from tests.support.programs import get, running
from tests.support.services import free_port, wait_until
from webapp.cli.serve import _listen
from webapp.web.intake import LARGEST_REQUEST

LINK = "/password/7.personal-token"


def broken_site(_environ, _start_response):
    raise RuntimeError("broken")


def status_of(port, head):
    with socket.create_connection(("127.0.0.1", port), timeout=30) as client:
        client.sendall(f"{head}\r\nHost: localhost\r\n\r\n".encode())
        return int(client.recv(1000).split()[1])


@contextmanager
def waitress():
    server = _listen(broken_site, "127.0.0.1", port := free_port())
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield port
    finally:
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(server.close)
        thread.join(5)


def test_serve_refuses_an_oversized_request_before_its_body_comes():
    with waitress() as port:
        assert status_of(port, f"POST /login HTTP/1.1\r\nContent-Length: {LARGEST_REQUEST + 1}") == 413


def test_no_view_accepts_more_than_serve_lets_through(sqlite_database):
    views = sqlite_database.app.view_functions.values()
    assert max(getattr(view, "most_bytes", 0) for view in views) == LARGEST_REQUEST


def test_serve_logs_a_failed_request_without_its_link(caplog):
    with waitress() as port:
        assert get(port, LINK)[0] == 500
    assert "Exception while serving /password/*" in caplog.text
    assert "personal-token" not in caplog.text


def test_gunicorn_logs_failed_and_malformed_requests_without_their_links():
    port, settings = free_port(), "python:webapp.operations.web_server"
    command = ["gunicorn", "--config", settings, "--bind", f"127.0.0.1:{port}", f"{__name__}:broken_site"]
    with running(command, {"WEB_CONCURRENCY": 1}) as output:
        wait_until(lambda: get(port, f"{LINK}?next={LINK}")[0] == 500)
        assert status_of(port, f"GET {LINK}") == 400
        assert "Error handling request GET /password/*" in output()
        assert "Invalid HTTP request line: 'GET /password/*" in output()
        assert "personal-token" not in output()
