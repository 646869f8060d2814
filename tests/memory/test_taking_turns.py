import json
import os
import platform
import socket
import subprocess
import sys
import threading
from base64 import b64encode
from contextlib import contextmanager
from io import BytesIO

import pytest
from sqlalchemy import event, select
from werkzeug import Request, Response

from tests.support.api import Caller
from tests.support.browser import sqlite_only
from tests.support.cases import client_path, inbox, item, open_case
from tests.support.programs import ROOT, get, running
from tests.support.records import booking
from tests.support.services import free_port, wait_until
from webapp.cases.models import Case, Document
from webapp.db import db
from webapp.operations import large_requests
from webapp.outbox.models import StoredMessage

SCAN = os.urandom(large_requests.LARGE_BYTES + 50_000)
DOCUMENT = item("document", content=b64encode(SCAN).decode())


@contextmanager
def turn_held_elsewhere(office):
    taken, done = threading.Event(), threading.Event()

    def hold():
        with office.app.test_request_context():
            large_requests.take_turn(len(SCAN))
            taken.set()
            done.wait(60)

    (thread := threading.Thread(target=hold)).start()
    try:
        assert taken.wait(60)
        yield
    finally:
        done.set()
        thread.join()


@sqlite_only
def test_only_large_requests_wait_and_past_the_limit_they_keep_their_text(office, sign_in, visitor, monkeypatch):
    monkeypatch.setattr(large_requests, "WAIT_SECONDS", 0.05)
    open_case(office)
    office.apply(item("message"))
    office.drain()
    api, staff, path = Caller(office), sign_in(), client_path(inbox(office, "zoe")[0])

    case_id = office.get(Case, "permit").id

    def uploads():
        return (
            api.apply(DOCUMENT),
            staff.submit(f"/cases/{case_id}?add=document", {"content": (BytesIO(SCAN), "a.pdf"), "visible": True}),
            visitor.submit(path, {"text": "My scan", "content": (BytesIO(SCAN), "b.pdf")}),
        )

    with turn_held_elsewhere(office):
        by_api, by_staff, by_client = uploads()
        assert api.apply(item("activity")).json["new"] == 1
        assert "We have it" in visitor.submit(path, {"content": (BytesIO(b"small"), "c.txt")}).visible_text
    assert (by_api.status_code, by_api.headers["Retry-After"]) == (503, "10")
    assert "busy with other large uploads" in by_api.json["error"]
    assert "busy with other large uploads" in by_staff.visible_text
    assert by_staff.soup.select_one("[name=visible][checked]")
    assert ("the site is busy" in by_client.visible_text, by_client.soup.textarea.text.strip()) == (True, "My scan")
    assert db.session.query(Document).count() == 1
    uploads()
    assert db.session.query(Document).count() == 4


@sqlite_only
def test_a_refused_request_gives_up_its_turn(office):
    assert Caller(office).apply(DOCUMENT).status_code == 400
    with turn_held_elsewhere(office):
        pass


@pytest.mark.parametrize("by_form", [True, False])
def test_an_upload_that_is_still_arriving_holds_neither_the_turn_nor_a_connection(office, sign_in, by_form):
    open_case(office)
    api, staff, engine, held = Caller(office), sign_in(), db.engine, []
    headers, path, body = (
        {"HTTP_AUTHORIZATION": api.headers["Authorization"]},
        "/api/v1/records",
        json.dumps([DOCUMENT]).encode(),
    )
    if by_form:
        case_id = office.get(Case, "permit").id
        fields = {"csrf_token": staff.token, "content": (BytesIO(SCAN), "a.pdf")}
        form = Request.from_values(method="POST", data=fields)
        headers, path, body = {"CONTENT_TYPE": form.content_type}, f"/cases/{case_id}/document", form.get_data()

    class Arriving(BytesIO):
        def readinto(self, buffer):
            if self.tell() and not held:
                held.append(engine.pool.checkedout())
                with turn_held_elsewhere(office):
                    pass
            return super().readinto(buffer)

    staff.post(path, input_stream=Arriving(body), environ_overrides=headers)
    assert (held, db.session.query(Document).count()) == ([0], 1)


def test_only_a_connection_that_carried_a_large_value_is_closed(office):
    open_case(office)
    office.apply(*booking()[1:], notify=False)
    file = {"attachment_name": "map.pdf", "attachment": DOCUMENT["content"]}
    office.apply(
        {"type": "event_message", "ref": "m", "event": booking()[1]["ref"], "subject": "a", "text": "b", **file}
    )
    office.drain()
    mail_id = db.session.scalar(select(StoredMessage.notification_id))
    api, closed = Caller(office), []
    event.listen(db.engine, "close", lambda *_: closed.append(True))
    api.apply(item("activity"))
    assert not closed
    assert api.get(f"/notifications/{mail_id}/mail.eml").status_code == 200
    assert len(closed) == 1
    api.apply(DOCUMENT)
    assert len(closed) > 1


def run_python(code):
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT, timeout=120)


def test_forked_processes_share_the_turn_and_a_dead_one_gives_it_up():
    run_python("""
import os, signal
from webapp.operations.large_requests import _Turn
(turn := _Turn()).share()
reading, writing = os.pipe()
if not (child := os.fork()):
    os.write(writing, b"%d" % turn.try_taking())
    signal.pause()
got = os.read(reading, 1), turn.try_taking()
os.kill(child, signal.SIGKILL)
os.waitpid(child, 0)
assert got == (b"1", False) and turn.try_taking()
""")


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators need no asking")
def test_a_thread_gives_large_blocks_back():
    run_python("""
import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from webapp.operations import allocator
resident = lambda: int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
allocator.prepare()
before = resident()
with ThreadPoolExecutor(1) as thread:
    list(thread.map(lambda size: len(b"x" * size), [20 * 2**20] * 3))
assert resident() - before < 10 * 2**20
""")


@Request.application
def reading_site(request):
    request.max_content_length = 10**6
    return Response(request.get_data())


def test_gunicorn_ends_an_upload_that_has_stopped(tmp_path):
    settings, port = tmp_path / "settings.py", free_port()
    settings.write_text(
        "from webapp.operations import web_server\n"
        "from webapp.operations.web_server import *\n"
        "web_server.SILENT_SECONDS = 0.2\n"
    )
    command = ["gunicorn", "--config", settings, "--bind", f"127.0.0.1:{port}", f"{__name__}:reading_site"]
    with running(command, {"WEB_CONCURRENCY": 1}):
        wait_until(lambda: get(port, "/")[0] == 200)
        with socket.create_connection(("127.0.0.1", port), timeout=60) as client:
            client.sendall(b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100000\r\n\r\nonly this")
            assert client.recv(1000).split()[1] == b"400"
