import gzip
import shutil
import sqlite3
import tracemalloc
from contextlib import closing
from datetime import UTC, date, datetime, time
from types import SimpleNamespace

import psycopg
import pytest
from sqlalchemy import delete, select, text, update

from tests.support.browser import sqlite_only
from tests.support.cases import case
from tests.support.heartbeats import beat
from tests.support.programs import postbook
from tests.support.records import booking, notices_to, person, sender, user
from webapp import paths
from webapp.cli.context import connected
from webapp.config import Config
from webapp.db import Base, db, schema
from webapp.delivery import leases
from webapp.operations import archive, restore, tables
from webapp.outbox import pauses
from webapp.outbox.models import Notification, StoredMessage
from webapp.people.models import Person
from webapp.transports import accounts

SAMPLES = {
    int: 7,
    bool: True,
    float: 0.1,
    str: 'Zoë "😀"\n{\\}',
    bytes: bytes(range(256)),
    datetime: datetime(2027, 1, 2, 3, 4, 5, 678901, UTC),
    date: date(2027, 1, 2),
    time: time(9, 30),
}
CHANGED_BY_RESTORE = ("account_states", "audit_entries", "heartbeats", "connection_leases", "submissions")


@pytest.fixture(params=["sqlite", "postgresql"])
def new(request, tmp_path):
    """The environment of a Postbook with nothing in it."""
    env = {"POSTBOOK_HOME": str(tmp_path / "new"), "SECRET_KEY": "a secret for tests"}
    if request.param == "postgresql":
        env["DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
    return env


@pytest.fixture
def backup(office, tmp_path):
    """Of an office with mail that is sent, copied, failed, scheduled and queued."""
    office.settings(bcc_emails=["archive@example.org"])
    office.apply(user(), *booking(), *notices_to("reject", "tempfail"))
    office.drain()
    office.apply(*notices_to("ann"))

    def take():
        db.session.commit()
        done = postbook(office.env, "backup", tmp_path / "backup.gz")
        assert done.exit_code == 0, done.output
        return tmp_path / "backup.gz"

    return take


def everything():
    """Read through the models, not as a backup reads it. The search index is left out, as a restore builds its own."""
    kept = (table for table in Base.metadata.sorted_tables if not table.name.startswith("search_"))
    rows = {table.name: db.session.execute(select(table)).all() for table in kept}
    return {name: sorted(map(repr, found)) for name, found in rows.items()}


def fill_empty_tables():
    """So that a table which is added later is compared too, without this test knowing of it."""
    for table in Base.metadata.sorted_tables:
        if not db.session.execute(select(table)).first():
            db.session.execute(table.insert(), {column.name: sample(column) for column in table.columns})


def sample(column):
    for key in column.foreign_keys:
        return db.session.scalar(select(key.column))
    if tables.is_json(column):
        return {"a": [1, None, 2**60, "ë"]}
    return SAMPLES[getattr(column.type, "impl", column.type).python_type]


def test_every_row_comes_back_in_either_database(office, backup, new):
    fill_empty_tables()
    db.session.execute(update(Notification).where(Notification.status == "scheduled").values(payload=None))
    before, file = everything(), backup()
    assert postbook(new, "restore", file).exit_code == 0
    with connected(Config.from_env(new)):
        after = everything()
    assert [name for name in before if before[name] != after[name]] == [
        name for name in before if name in CHANGED_BY_RESTORE
    ]
    assert set(before["audit_entries"]) < set(after["audit_entries"])
    assert after["heartbeats"] == after["connection_leases"] == after["submissions"] == []
    assert file.stat().st_mode & 0o077 == 0


def test_restored_mail_is_from_the_senders_that_were_chosen(office, backup, new):
    office.apply(sender(reply_to="desk@example.org"), sender("advice"))
    office.apply(*booking("ben", sender="courses"), case(sender="advice"))
    env = new | {name: office.env[name] for name in ("SMTP_URL", "MAIL_FROM", "BASE_URL")}
    for command in (("restore", backup()), ("resume",), ("tick", "--drain")):
        assert postbook(env, *command).exit_code == 0
    [booked], [opened] = office.smtp.to("ben@example.org"), office.smtp.to("ines@example.org")
    assert (booked.sender, booked.message["Reply-To"]) == ("courses@school.example", "desk@example.org")
    assert opened.sender == "advice@school.example"


def test_an_id_is_never_given_twice(office, backup, new):
    office.apply(person("gone"))
    gone = office.get(Person, "gone").id
    db.session.execute(delete(Person).where(Person.id == gone))
    postbook(new, "restore", backup())
    record = '{"type": "person", "ref": "next", "name": "N"}\n{"type": "settings", "timezone": "Europe/Paris"}'
    assert postbook(new, "apply", "-", stdin=record).exit_code == 0
    with connected(Config.from_env(new)):
        assert db.session.scalar(select(Person.id).where(Person.ref == "next")) == gone + 1


@sqlite_only
def test_nothing_is_sent_until_someone_resumes(office, backup, new):
    new |= {name: office.env[name] for name in ("SMTP_URL", "MAIL_FROM", "BASE_URL")}
    assert "postbook resume" in postbook(new, "restore", backup()).stdout
    office.wait(minutes=6)
    assert "restored from a backup" in postbook(new, "tick").stderr
    assert office.smtp.to("ann@example.org") == []
    assert postbook(new, "resume").stdout == "Sending is resumed.\n"
    postbook(new, "tick")
    assert len(office.smtp.to("ann@example.org")) == 1
    assert len(office.smtp.to("zoe@example.org")) == 1


def test_it_is_a_snapshot_of_one_moment(office, backup, monkeypatch):
    def last_id_while_others_write(connection, table):
        office.apply(*notices_to(f"late-{table.name}"))

    monkeypatch.setattr(tables, "last_id", last_id_while_others_write)
    assert b"late-" not in gzip.decompress(backup().read_bytes())
    assert office.history(to="late-people@example.org")


@sqlite_only
def test_a_database_that_has_only_run_is_empty_and_one_with_data_is_not(backup, new):
    file = backup()
    postbook(new, "tick")
    with connected(Config.from_env(new)):
        beat("old")
        leases.acquire(accounts.parse("default", "smtp://localhost", 1), 1, "old")
        db.session.commit()
    assert postbook(new, "restore", file).exit_code == 0
    postbook(new, "resume")
    again = postbook(new, "restore", file)
    assert (again.exit_code, "is in use" in again.stderr) == (1, True)
    with connected(Config.from_env(new)):
        assert not pauses.current()


@sqlite_only
@pytest.mark.parametrize("new", ["postgresql"], indirect=True)
def test_it_waits_for_a_running_worker_without_blocking_it(backup, new, monkeypatch):
    file, reads = backup(), []
    postbook(new, "migrate")
    with psycopg.connect(new["DATABASE_URL"], options="-c lock_timeout=5s") as worker:
        worker.execute("SELECT * FROM stored_messages")

        def go_on(seconds):
            reads.append(worker.execute("SELECT * FROM account_states, notifications"))
            worker.commit()

        monkeypatch.setattr(restore, "time", SimpleNamespace(sleep=go_on))
        assert postbook(new, "restore", file).exit_code == 0
    assert reads


@sqlite_only
@pytest.mark.parametrize("new", ["sqlite"], indirect=True)
def test_large_rows_are_not_all_held_at_once(office, backup, new):
    stored = {"notification_id": office.history()[0]["id"], "compressed": bytes(2**20), "blanked": False}
    db.session.execute(StoredMessage.__table__.insert(), [stored | {"claim": claim} for claim in range(40)])
    tracemalloc.start()
    try:
        assert postbook(new, "restore", backup()).exit_code == 0
        assert tracemalloc.get_traced_memory()[1] < 40 * 2**20
    finally:
        tracemalloc.stop()


def repacked(change):
    return lambda data: gzip.compress(change(gzip.decompress(data)))


@sqlite_only
@pytest.mark.parametrize("new", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-3],
        lambda data: data[: len(data) // 2],
        lambda data: data[:500] + bytes([data[500] ^ 1]) + data[501:],
        lambda data: b"",
        lambda data: b"Dear diary",
        repacked(lambda plain: plain.replace(b"zoe@", b"eve@")),
        repacked(lambda plain: b"".join(plain.splitlines(keepends=True)[:-1])),
        repacked(lambda plain: plain + b"[1]\n"),
    ],
)
def test_a_damaged_file_is_refused(backup, new, damage):
    file = backup()
    file.write_bytes(damage(file.read_bytes()))
    done = postbook(new, "restore", file)
    assert (done.exit_code, str(file) in done.stderr) == (1, True)
    with connected(Config.from_env(new)):
        assert schema.is_empty()


def rewritten(file, change):
    """With a right checksum."""
    archive.write(other := file.with_name("other.gz"), change(list(archive.read(file))))
    return other


@sqlite_only
def test_a_failure_at_the_last_row_leaves_the_database_as_it_was(backup, new):
    postbook(new, "migrate")
    with connected(Config.from_env(new)):
        before = everything()
    fill_empty_tables()
    done = postbook(new, "restore", rewritten(backup(), lambda lines: [*lines, lines[-1]]))
    assert "cannot be restored" in done.stderr
    with connected(Config.from_env(new)):
        assert everything() == before


@sqlite_only
def test_a_later_release_restores_and_upgrades_it(backup, new, tmp_path, monkeypatch):
    file, current = backup(), schema.revision_of(db.session.connection())
    later = shutil.copytree(paths.MIGRATIONS, tmp_path / "migrations")
    (later / "versions/9999_later.py").write_text(
        f"from alembic import op\nrevision, down_revision = '9999', '{current}'\n"
        "def upgrade():\n    op.execute('ALTER TABLE people RENAME COLUMN name TO full_name')\n"
    )
    with monkeypatch.context() as patch:
        patch.setattr(paths, "MIGRATIONS", later)
        postbook(new, "migrate")
        assert postbook(new, "restore", file).exit_code == 0
        assert postbook(new, "backup", tmp_path / "later.gz").exit_code == 0
    with connected(Config.from_env(new)):
        assert "Zoe" in db.session.scalars(text("SELECT full_name FROM people")).all()
    assert "newer Postbook" in postbook({"POSTBOOK_HOME": str(tmp_path)}, "restore", tmp_path / "later.gz").stderr


@sqlite_only
def test_the_secret_stays_out_and_another_one_is_pointed_out(office, backup, new):
    postbook(office.env, "tick")
    file = backup()
    assert office.env["SECRET_KEY"].encode() not in gzip.decompress(file.read_bytes())
    assert "set SECRET_KEY" in postbook(new | {"SECRET_KEY": None}, "restore", file).stderr


def test_backup_refuses_the_wrong_database_and_never_overwrites(tmp_path):
    env, file = {"POSTBOOK_HOME": str(tmp_path)}, tmp_path / "backup.gz"
    assert "nothing to back up" in postbook(env, "backup", file).stderr
    postbook(env, "migrate")
    with closing(sqlite3.connect(tmp_path / "postbook.sqlite3")) as other_program:
        other_program.execute("CREATE TABLE not_ours (id)")
    assert "secret-key" in postbook(env, "backup", file).stdout
    assert b"not_ours" not in gzip.decompress(file.read_bytes())
    assert "exists already" in postbook(env, "backup", file).stderr
    assert "cannot write" in postbook(env, "backup", tmp_path / "missing/backup.gz").stderr
