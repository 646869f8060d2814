"""The index follows the mail through sending, retention, erasure, backup and restore."""

import re

import psycopg
import pytest
from sqlalchemy import Engine, event, func, inspect, select, text

from tests.support.cases import case
from tests.support.programs import postbook
from tests.support.records import notice, notices_to, person, user
from webapp import records
from webapp.accounts.permissions import COMMAND_LINE, Actor
from webapp.cli.context import connected
from webapp.config import Config
from webapp.db import db, schema
from webapp.erasure.removal import erase
from webapp.history import lookup
from webapp.history.filters import Filter
from webapp.outbox import search_index
from webapp.outbox.search_index import QUEUE, SearchText
from webapp.people.models import Person

ZOE = (person(name="Zoë Qxzvw"), notice(subject="Jqkxy overdraft"))


def count(actor=COMMAND_LINE, **wanted):
    db.session.rollback()
    return lookup.find(Filter(**wanted), actor).count


def queued():
    return db.session.scalar(select(func.count()).select_from(QUEUE))


def kept(*trigrams):
    """Whether each is in the texts. FTS5's own data must agree; it leaves out a start that two neighbours share."""
    db.session.rollback()
    found = [one in " ".join(db.session.scalars(select(SearchText.text))) for one in trigrams]
    if db.engine.name == "sqlite":
        blocks = b"".join(db.session.scalars(text("SELECT block FROM search_fts_data")))
        assert [one[1:].encode() in blocks for one in trigrams] == found
    return found


def has_trigram_index():
    names = [index["name"] for index in inspect(db.engine).get_indexes("search_texts")]
    return "ix_search_texts_trigrams" in names or inspect(db.engine).has_table("search_fts")


def test_mail_is_found_at_once_under_what_the_sender_rewrote(office):
    office.smtp.script("rcpt", "451 4.3.0 Try later", times=1)
    office.apply(*ZOE)
    assert count(to="qxzvw zoe") == 1
    office.drain()
    assert not queued()
    office.apply(person(name="Zoë Berg", email="new@example.org"))
    office.wait(minutes=11)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search_index, "catch_up", lambda *_: None)
        office.drain()
    for _ in ("before indexing", "after"):
        assert [count(to=words) for words in ("berg new@", "zoe@example.org", "qxzvw")] == [1, 1, 0]
        search_index.catch_up()


def test_sending_unchanged_mail_writes_nothing_to_the_index(office, monkeypatch):
    office.apply(*ZOE)
    search_index.catch_up()
    monkeypatch.setattr(search_index, "catch_up", lambda *_: None)
    office.drain()
    assert (office.only()["status"], queued()) == ("sent", 0)


@pytest.mark.parametrize("indexed", [False, True])
def test_a_hidden_subject_changes_not_even_how_far_mail_is_counted(office, monkeypatch, indexed):
    office.apply(person(), notice(subject="Permit"), notice(ref="again", subject="Permit"), user())
    office.apply(*(case(f"c{number}", title="Permit") for number in range(3)))
    if indexed:
        search_index.catch_up()
    assert count(subject="permit") > 2
    monkeypatch.setattr(lookup, "VERY_FEW", 2)
    monkeypatch.setattr(lookup, "MOST_IF_SLOW", 1)
    assert str(lookup.find(Filter(subject="permit"), Actor("reader", frozenset(["history"])))) == "2"


@pytest.mark.parametrize("way", ["purge", "erasure"])
def test_the_words_of_removed_mail_leave_the_index(office, way):
    office.apply(*ZOE)
    office.drain()
    office.wait(days=2)
    office.apply(*notices_to("amir"))
    office.drain()
    assert kept("qxz", "jqk", "mir") == [True, True, True]
    if way == "purge":
        office.settings(retention_days=1)
        office.tick()
    else:
        erase(office.get(Person, "zoe").id, COMMAND_LINE)
    assert kept("qxz", "jqk", "mir") == [False, False, True]
    assert count(to="amir") == 1


@pytest.mark.parametrize("target", ["sqlite", "postgresql"])
def test_a_restore_builds_the_index_in_either_database(office, request, tmp_path, target):
    office.apply(*ZOE)
    office.drain()
    env = {"POSTBOOK_HOME": str(tmp_path / "new"), "SECRET_KEY": "a secret", "MAIL_FROM": "a@example.org"}
    if target == "postgresql":
        env["DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
    assert postbook(office.env, "backup", tmp_path / "backup.gz").exit_code == 0
    assert postbook(env | {"SMTP_URL": office.smtp.url}, "tick").exit_code == 0
    assert (done := postbook(env, "restore", tmp_path / "backup.gz")).exit_code == 0, done.output
    with connected(Config.from_env(env)):
        assert (has_trigram_index(), queued(), count(to="qxzvw zoe"), count(subject="jqkxy")) == (True, 0, 1, 1)


@pytest.fixture(params=["sqlite", "postgresql"])
def without_trigrams(request, tmp_path):
    """A SQLite that does not know the tokenizer, or a PostgreSQL user who may not create extensions."""
    env = {"POSTBOOK_HOME": str(tmp_path), "SECRET_KEY": "a secret"}
    if request.param == "postgresql":
        server, _, name = request.getfixturevalue("postgres").new_database().rpartition("/")
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE ROLE {name} LOGIN")
            connection.execute(f"CREATE DATABASE {name}_c TEMPLATE template0 LOCALE 'C'")
        with psycopg.connect(f"{server}/{name}_c", autocommit=True) as connection:
            connection.execute(f"GRANT ALL ON SCHEMA public TO {name}")
        env["DATABASE_URL"] = f"{server.replace('postbook@', f'{name}@')}/{name}_c"

    def unknown_tokenizer(_connection, _cursor, statement, parameters, *_):
        return re.sub("'trigram ", "'unknown ", statement), parameters

    event.listen(Engine, "before_cursor_execute", unknown_tokenizer, retval=True)
    yield env
    event.remove(Engine, "before_cursor_execute", unknown_tokenizer)


def test_search_is_right_without_a_trigram_index(without_trigrams):
    with connected(Config.from_env(without_trigrams)):
        schema.upgrade()
        assert not has_trigram_index()
        records.apply(records.numbered(person(name="Zoë Иванова"), ZOE[1], *notices_to("amir")), COMMAND_LINE)
        for _ in ("before indexing", "after"):
            assert [count(to="иванова, ZOE"), count(subject="overdraft"), count(to="nobody")] == [1, 1, 0]
            search_index.catch_up()
        erase(db.session.scalar(select(Person.id).where(Person.ref == "zoe")), COMMAND_LINE)
        assert "zoe" not in " ".join(db.session.scalars(select(SearchText.text)))
