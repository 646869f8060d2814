import errno
import shutil
import sqlite3
from contextlib import contextmanager

import pytest
from sqlalchemy import event, text
from sqlalchemy.exc import OperationalError

from tests.support.web import log_in
from webapp.config import Config
from webapp.core import create_core
from webapp.db import db, faults
from webapp.errors import UserError


@contextmanager
def in_each_transaction(statement):
    def run(connection):
        connection.connection.cursor().execute(statement)

    db.session.rollback()
    event.listen(db.engine, "begin", run)
    try:
        yield
    finally:
        event.remove(db.engine, "begin", run)
        db.session.rollback()
        db.engine.dispose()


def test_a_read_only_database_is_named_and_no_password_is_sent_back(visitor):
    read_only = "PRAGMA query_only = ON" if db.engine.name == "sqlite" else "SET TRANSACTION READ ONLY"
    with in_each_transaction(read_only):
        page = log_in(visitor, "ann@example.org", "my secret words")
    assert (page.status_code, page.soup.h1.text) == (503, "The database is read-only")
    assert "my secret words" not in page.text


def test_a_full_database_is_named(office):
    if db.engine.name == "sqlite":
        db.session.execute(text("PRAGMA max_page_count = 1"))
        write = "CREATE TABLE filler AS SELECT zeroblob(100000000)"
    else:
        write = "DO 'BEGIN RAISE disk_full; END'"
    with pytest.raises(OperationalError) as raised:
        db.session.execute(text(write))
    db.session().invalidate()
    assert faults.explain(raised.value) == faults.FULL


def test_a_file_that_sqlite_cannot_make_on_a_full_disk_is_put_down_to_the_disk(tmp_path, monkeypatch):
    app = create_core(Config.from_env({"POSTBOOK_HOME": str(tmp_path)}))
    (tmp_path / "postbook.sqlite3").mkdir()
    usage = shutil.disk_usage(tmp_path)
    for free, code in ((2**30, "unusable"), (0, "full")):
        monkeypatch.setattr(shutil, "disk_usage", lambda _, free=free: usage._replace(free=free))
        with app.app_context(), pytest.raises(OperationalError) as raised:
            db.engine.connect()
        assert faults.explain(raised.value).code == code


def test_of_the_systems_errors_only_a_full_disk_is_named():
    assert faults.explain(OSError(errno.ENOSPC, "")).code == "full"
    assert faults.explain(OSError(errno.EACCES, "")) is None


def test_an_old_sqlite_is_refused_with_both_versions(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(UserError, match=r"has SQLite 3\.34\.1, and Postbook needs SQLite 3\.35 or later"):
        create_core(Config.from_env({"POSTBOOK_HOME": str(tmp_path)}))
