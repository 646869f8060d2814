"""Locks, idle transactions and silent connections, on SQLite, on PostgreSQL and behind PgBouncer."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from urllib.parse import urlsplit

import psycopg
import pytest
from sqlalchemy import text
from sqlalchemy.exc import OperationalError

from tests.support.link import Link
from tests.support.office import Database
from tests.support.outbox import copies, statuses
from tests.support.processes import on_postgresql
from tests.support.records import crowd, notices_to
from tests.support.services import wait_until
from webapp.accounts.models import User
from webapp.config import Config
from webapp.core import create_core
from webapp.db import db, engine, faults, lock_row, postgresql, sqlite, waiting
from webapp.settings.store import SettingsRow

LOCK = "UPDATE settings SET id = id"
NEW_USER = {"name": "Nora Lind", "email": "nora@example.org"}


@pytest.fixture(autouse=True)
def short_limits(monkeypatch):
    monkeypatch.setattr(postgresql, "QUIET_SECONDS", 0.3)
    monkeypatch.setattr(waiting, "BRIEF_SECONDS", 0.2)


@pytest.fixture
def url(postgresql_database):
    return postgresql_database.env["DATABASE_URL"]


@pytest.fixture(params=["direct", "pgbouncer"])
def link(request, url):
    with Link.to(url if request.param == "direct" else request.getfixturevalue("pgbouncer").url_for(url)) as opened:
        yield opened


@pytest.fixture
def linked(link, postgresql_database):
    """The context of an application that reaches its database through the link."""
    app = create_core(Config.from_env(postgresql_database.env | {"DATABASE_URL": link.url}))
    with app.app_context():
        yield app
        db.session.remove()
        db.engine.dispose()


@pytest.fixture
def admin(postgresql_database):
    with psycopg.connect(postgresql_database.env["DATABASE_URL"], autocommit=True) as connection:
        yield connection


def sessions(admin, condition):
    query = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    return admin.execute(f"{query} AND {condition}").fetchone()[0]


def ask(sql):
    return db.session.scalar(text(sql))


def fault_of(call):
    with pytest.raises(OperationalError) as raised:
        call()
    db.session.rollback()
    return faults.explain(raised.value)


def take_turn(app):
    with app.app_context():
        lock_row(SettingsRow)
        db.session.commit()


@contextmanager
def lock_held():
    with db.engine.connect() as holder:
        holder.execute(text(LOCK))
        yield holder


def test_each_transaction_has_its_limits_and_leaves_none_to_other_clients(linked, link):
    shown = (
        "SELECT current_setting('jit') || ' ' || current_setting('idle_in_transaction_session_timeout') || ' ' || "
        "current_setting('lock_timeout')"
    )
    for _ in range(2):
        assert ask(shown) == "off 20s 10min"
        db.session.commit()
        with psycopg.connect(link.url) as other:
            assert other.execute(shown).fetchone() == ("on 0 0",)


def test_a_transaction_that_stands_still_loses_its_lock_and_cannot_commit(linked, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(postgresql, "IDLE_SECONDS", 0.5)
        lock_row(SettingsRow)
    take_turn(linked)
    assert fault_of(db.session.commit).code in ("stalled", "away")
    assert ask("SELECT 1") == 1


def test_one_that_stops_in_the_middle_of_a_statement_does_too(linked, monkeypatch):
    """The server's own limit does not run then."""
    lock_row(SettingsRow)
    driver = db.session.connection().connection.driver_connection.pgconn
    driver.enter_pipeline_mode()
    driver.send_query_params(LOCK.encode(), None)
    driver.send_flush_request()
    driver.flush()
    monkeypatch.setattr(postgresql, "IDLE_SECONDS", 1)
    take_turn(linked)
    db.session().invalidate()


@pytest.mark.parametrize("then", ["read", "write", "commit"])
def test_a_reader_that_was_ended_while_idle_notices_nothing(linked, admin, monkeypatch, then):
    with monkeypatch.context() as patch:
        patch.setattr(postgresql, "IDLE_SECONDS", 0.5)
        pid = ask("SELECT pg_backend_pid()")
    wait_until(lambda: not sessions(admin, f"pid = {pid}"))
    if then != "commit":
        assert ask("SELECT 1" if then == "read" else f"{LOCK} RETURNING id") == 1
    db.session.commit()


def test_a_migration_or_a_backup_may_pause(linked, monkeypatch):
    monkeypatch.setattr(postgresql, "IDLE_SECONDS", 1)
    engine.allow_long_pauses(db.session.connection())
    lock_row(SettingsRow)
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(take_turn, linked)
        time.sleep(2)
        db.session.commit()
        waiter.result()


def test_a_slow_statement_is_not_taken_for_silence_and_a_job_waits_its_turn_behind_it(linked, caplog):
    lock_row(SettingsRow)
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(take_turn, linked)
        ask("SELECT pg_sleep(1.5)")
        db.session.commit()
        waiter.result()
    assert "silent" not in caplog.text


def test_a_job_does_not_wait_for_another_programs_forgotten_transaction_nor_end_it(linked, link, monkeypatch):
    take_turn(linked)
    monkeypatch.setattr(postgresql, "IDLE_SECONDS", 1)
    with psycopg.connect(link.url) as other:
        other.execute(LOCK)
        assert fault_of(lambda: lock_row(SettingsRow)) == faults.BUSY
        other.commit()


def test_silent_connections_are_found_once_and_leave_no_sessions_behind(linked, link, url, admin, caplog):
    def all_at_once():
        with ExitStack() as stack:
            opened = [stack.enter_context(db.engine.connect()) for _ in range(4)]
            return [each.scalar(text("SHOW application_name")).split()[1] for each in opened]

    before = all_at_once()
    is_direct = urlsplit(url).port == link.server_port
    stays = "true" if is_direct else "state <> 'idle'"  # PgBouncer keeps its own connections open.
    link.silence()
    assert not set(before) & set(all_at_once())
    assert caplog.text.count("has gone silent") == 1
    wait_until(lambda: not sessions(admin, f"split_part(application_name, ' ', 2) IN {tuple(before)} AND {stays}"))


def test_a_silent_connection_gives_up_its_locks_and_its_work_is_not_half_repeated(linked, link, admin):
    lock_row(SettingsRow)
    link.silence()
    assert fault_of(lambda: ask("SELECT 1")) == faults.SILENT
    wait_until(lambda: not sessions(admin, "backend_xid IS NOT NULL"), seconds=10)


def test_a_database_that_takes_no_new_connection_either_is_given_up(linked, link, monkeypatch):
    ask("SELECT 1")
    with monkeypatch.context() as patch:
        patch.setattr(postgresql, "_ASKING_SECONDS", 2)
        patch.setattr(postgresql, "QUIET_SECONDS", 0.5)
        link.silence(new_too=True)
        assert fault_of(lambda: ask("SELECT 1")) == faults.SILENT
    link.mend()
    time.sleep(postgresql.QUIET_SECONDS)
    assert ask("SELECT 1") == 1


def test_marks_and_heartbeats_have_a_connection_when_the_pool_has_none(linked):
    with ExitStack() as stack:
        for _ in range(db.engine.pool.size()):
            stack.enter_context(db.engine.connect())
        with engine.reserved_connection() as connection:
            assert connection.execute(text(LOCK)).rowcount == 1


class TestAWorker:
    @pytest.fixture
    def url(self, postgres):
        return postgres.new_database()

    @pytest.fixture
    def database(self, link, tmp_path):
        made = Database(tmp_path, link.url)
        yield made
        with made.app.app_context():
            db.engine.dispose()

    def test_it_goes_on_sending_when_its_connections_go_silent(self, office, link, caplog):
        office.smtp.hold()
        office.apply(*notices_to(*crowd(20)))
        with office.worker():
            office.smtp.wait_for(1)
            link.silence()
            office.smtp.release()
            wait_until(lambda: statuses(office) == {"sent": 20})
        assert copies(office.smtp) == dict.fromkeys(crowd(20), 1)
        assert "has gone silent" in caplog.text


def test_a_form_that_gets_no_turn_says_so_and_can_be_sent_again(office, sign_in, monkeypatch):
    monkeypatch.setattr(waiting, "REQUEST_SECONDS", 0.3)
    form = (client := sign_in()).visit("/users/new")
    with lock_held():
        page = client.submit(form, NEW_USER)
    assert (page.status_code, page.soup.h1.text) == (503, "The database is busy")
    assert "Nothing was changed" in page.visible_text
    assert client.submit(page, button="Try again").status_code == 200
    assert db.session.query(User).filter_by(**NEW_USER).count() == 1


def test_only_some_requests_wait_so_that_a_thread_stays_free(office, sign_in, monkeypatch):
    monkeypatch.setattr(waiting, "MOST_WAITING_REQUESTS", 1)
    first, second = sign_in(), sign_in()
    forms = first.visit("/users/new"), second.visit("/users/new")
    with ThreadPoolExecutor() as pool:
        with lock_held():
            patient = pool.submit(first.submit, forms[0], NEW_USER)
            wait_until(lambda: waiting._waiting_requests)  # noqa: SLF001
            assert second.submit(forms[1], NEW_USER | {"email": "other@example.org"}).status_code == 503
            assert second.get("/healthz").text == "ok\n"
        assert patient.result().status_code == 200


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_on_sqlite_a_command_gives_up_and_says_that_the_writer_must_be_ended(office, monkeypatch):
    monkeypatch.setattr(sqlite, "LOCK_SECONDS", 0.3)
    with closing(sqlite3.connect(db.engine.url.database)) as holder:
        holder.execute(LOCK)
        assert "end the stuck process" in fault_of(lambda: lock_row(SettingsRow)).message


@on_postgresql
def test_a_wait_that_was_given_up_leaves_nothing_queued_on_the_server(office, admin, monkeypatch):
    monkeypatch.setattr(postgresql, "LONG_SECONDS", 0.5)
    with lock_held():
        assert fault_of(lambda: lock_row(SettingsRow)) == faults.BUSY
        assert not sessions(admin, "wait_event_type = 'Lock'")
