from base64 import b64decode, b64encode
from io import BytesIO

import pytest
from sqlalchemy import event

from tests.support.browser import sqlite_only
from tests.support.records import crowd, notices_to
from tests.support.web import audited
from tests.support.wording import framed, png
from webapp.db import db
from webapp.editor import logo
from webapp.mail.mime import parts

GIF = b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")


def upload(client, data, name="logo.png"):
    return client.submit("/templates/look", {"logo": (BytesIO(data), name)})


def test_the_logo_heads_mail_until_it_is_removed(office, admin):
    assert "data:image/gif" in framed(upload(admin, GIF, "misnamed.png"))
    assert "data:image/png" in framed(upload(admin, png()))
    office.apply(*notices_to("zoe"))
    office.drain()
    assert b64encode(png()).decode() in admin.get(f"/history/{office.only()['id']}/body").text
    assert "<img" not in framed(admin.submit("/templates/look", button="Yes, remove it"))
    assert (len(audited("logo uploaded")), len(audited("logo removed"))) == (2, 1)


@sqlite_only
@pytest.mark.parametrize(
    ("data", "message"),
    [(b"<svg></svg>", "not a whole"), (png()[:-20], "not a whole"), (png() + bytes(30_000), "larger than 30 kB")],
    ids=["svg", "cut short", "large"],
)
def test_other_files_are_refused(admin, data, message):
    page = upload(admin, data)
    assert message in page.errors["logo"]
    assert "<img" not in framed(page)


@sqlite_only
def test_a_batch_reads_and_encodes_the_logo_once(office):
    logo.replace(png(), "Ada")
    office.apply(*notices_to(*crowd(12)))
    statements = []

    def note(_connection, _cursor, statement, *_):
        statements.append(statement)

    encoded = parts._small_part  # noqa: SLF001
    encoded.cache_clear()
    event.listen(db.engine, "before_cursor_execute", note)
    office.drain()
    event.remove(db.engine, "before_cursor_execute", note)
    assert len(office.history(status="sent")) == 12
    assert 1 <= sum("FROM logo" in statement for statement in statements) <= 2
    assert encoded.cache_info().misses == 1
