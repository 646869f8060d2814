from sqlalchemy import select
from werkzeug.security import check_password_hash

from tests.support.programs import postbook
from tests.support.records import lines, notices_to
from webapp.accounts.models import User
from webapp.db import db

CREATE = ("user", "create", "Ines@example.org", "--role", "admin", "--password-stdin")


def test_migrate_creates_the_database_and_keeps_what_is_in_it(fresh):
    assert postbook(fresh, "migrate").stdout == "The database is up to date.\n"
    postbook(fresh, "apply", "-", stdin=lines(*notices_to("zoe")))
    assert postbook(fresh, "migrate").exit_code == 0
    assert "zoe@example.org" in postbook(fresh, "history").stdout


def test_migrate_sets_up_an_empty_postgresql_database(fresh, postgres):
    env = fresh | {"DATABASE_URL": postgres.new_database()}
    assert [postbook(env, command).exit_code for command in ("migrate", "history")] == [0, 0]


def test_user_create_keeps_the_password_as_typed(office):
    assert postbook(office.env, *CREATE, stdin=" pässword one \r\n").exit_code == 0
    ines = db.session.scalars(select(User)).one()
    assert (ines.email, ines.role.name, ines.active) == ("ines@example.org", "admin", True)
    assert check_password_hash(ines.password_hash, " pässword one ")
    assert "already belongs to a user" in postbook(office.env, *CREATE, stdin="password two").stderr


def test_a_bad_password_adds_no_user(office):
    for password, cause in (
        ("short\n", "must have from 8"),
        ("", "must have from 8"),
        (b"caf\xe9" * 3, "is not UTF-8"),
    ):
        result = postbook(office.env, *CREATE, stdin=password)
        assert (result.exit_code, f"password: {cause}" in result.stderr) == (1, True)
    assert db.session.scalars(select(User)).all() == []
