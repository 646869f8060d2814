import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.programs import postbook
from tests.support.records import lines, notices_to, person
from tests.support.services import free_port

each_command = pytest.mark.parametrize("command", ["apply -", "tick", "history --json", "migrate"])


def refusal(env, command, stdin=""):
    result = postbook(env, *command.split(), stdin=stdin)
    assert result.exit_code != 0
    assert result.stdout == ""
    return result.stderr


@each_command
@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("DATABASE_URL", "mysql://u:hunter2@127.0.0.1/a", "DATABASE_URL: must start with"),
        ("DATABASE_URL", "postgres://u:hunter2@127.0.0.1:port/a", "DATABASE_URL: must look like"),
        ("DATABASE_URL", "postgres://u:hunter2@127.0.0.1:{closed}/a?colour=red", 'option "colour"'),
        ("DATABASE_URL", "postgres://u:hunter2@127.0.0.1:{closed}/a", "cannot reach its database"),
        ("SMTP_URL", "http://u:hunter2@127.0.0.1", "SMTP_URL"),
        ("SMTP_URL", "smtp://u:hunter2@127.0.0.1:port", "SMTP_URL"),
        ("REDIS_URL", "127.0.0.1:6379", "REDIS_URL"),
        ("REDIS_URL", "redis://:hunter2@127.0.0.1:port", "REDIS_URL"),
        ("MAIL_FROM", "office", "MAIL_FROM"),
        ("POSTBOOK_HOME", __file__, "POSTBOOK_HOME"),
    ],
)
def test_a_bad_variable_is_named_and_its_password_is_not_shown(fresh, command, name, value, cause):
    said = refusal(fresh | {name: value.replace("{closed}", str(free_port()))}, command)
    assert cause in said
    assert "hunter2" not in said


@each_command
def test_a_corrupt_database_is_refused_and_left_alone(fresh, command):
    (path := Path(fresh["POSTBOOK_HOME"], "postbook.sqlite3")).parent.mkdir()
    path.write_text("garbage" * 1000)
    assert "file is damaged, or is not a database" in refusal(fresh, command)
    assert path.read_text() == "garbage" * 1000


def test_a_database_from_a_newer_version_is_refused(fresh):
    postbook(fresh, "migrate")
    with closing(sqlite3.connect(Path(fresh["POSTBOOK_HOME"], "postbook.sqlite3"))) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    assert "newer Postbook" in refusal(fresh, "tick")


def test_an_unreadable_secret_is_named(fresh):
    Path(fresh["POSTBOOK_HOME"], "secret-key").mkdir(parents=True)
    assert "secret-key" in refusal(fresh, "tick")


def test_a_missing_file_a_wrong_encoding_and_a_wrong_record_are_named(fresh):
    assert "'absent.jsonl': No such file" in refusal(fresh, "apply absent.jsonl")
    assert "not UTF-8" in refusal(fresh, "apply -", lines(person()).encode("utf-16"))
    assert "line 3: email:" in refusal(fresh, "apply -", lines(*notices_to("zoe"), person(email="zoe")))
    assert postbook(fresh, "history").stdout == ""


def test_apply_succeeds_while_redis_is_down(fresh):
    env = fresh | {"REDIS_URL": f"redis://127.0.0.1:{free_port()}"}
    assert postbook(env, "apply", "-", stdin=lines({"type": "settings"}, *notices_to("zoe"))).exit_code == 0
    assert "queued" in postbook(env, "history").stdout
