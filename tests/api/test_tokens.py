import re

from sqlalchemy import event, select

from tests.support.api import Caller
from tests.support.programs import postbook
from tests.support.web import audited
from webapp import clock
from webapp.accounts import api_tokens
from webapp.api import callers
from webapp.db import db
from webapp.settings.store import SettingsRow


def status_with(client, secret):
    return client.get("/api/v1/notifications", headers={"Authorization": f"bearer {secret}"}).status_code


def last_use():
    db.session.rollback()
    return api_tokens.every_token()[0].last_used_at


def test_the_command_makes_lists_and_revokes_a_token(office, visitor):
    secret = postbook(office.env, "token", "create", "crm", "--role", "Auditor").output.split()[-1]
    assert postbook(office.env, "token", "list").stdout.endswith("\tcrm\tauditor\tnever used\n")
    assert status_with(visitor, secret) == 200
    assert "last used 2027-04-01 08:00 UTC" in postbook(office.env, "token", "list").stdout
    assert secret[-32:] not in repr(db.session.execute(select(api_tokens.ApiToken.__table__)).all())
    assert postbook(office.env, "token", "revoke", "crm").exit_code == 0
    assert status_with(visitor, secret) == 401
    assert re.fullmatch(r"crm \(token \d+\): auditor", *audited("token created"))
    assert re.fullmatch(r"crm \(token \d+\)", *audited("token revoked"))


def test_the_command_refuses_what_it_cannot_tell(office):
    Caller(office), Caller(office)
    for arguments, cause in (
        (["create", "crm", "--role", "boss"], "there is no role 'boss'"),
        (["create", " ", "--role", "staff"], "name: is required"),
        (["revoke", "shop"], "no token has"),
        (["revoke", "crm"], "several tokens"),
    ):
        result = postbook(office.env, "token", *arguments)
        assert (result.exit_code, cause in result.stderr) == (1, True), result.stderr
    first, second = (token.id for token in api_tokens.every_token())
    postbook(office.env, "token", "revoke", first)
    assert [token.id for token in api_tokens.every_token()] == [second]


def test_the_page_shows_a_token_once_and_revokes_it(sign_in, visitor):
    admin = sign_in(["users"])
    assert admin.submit("/tokens", {"name": ""}).errors == {"name": "Is required."}
    secret = admin.submit("/tokens", {"name": "<b>shop", "role": "auditor"}).soup.select_one("#secret").text
    assert status_with(visitor, secret) == 200
    page = admin.get("/tokens")
    assert "<b>shop" in page.visible_text
    assert secret not in page.text
    other_tab = admin.visit("/tokens")
    assert "is revoked" in admin.submit(page, button="Yes, revoke it").visible_text
    assert "revoked already" in admin.submit(other_tab, button="Yes, revoke it").visible_text
    assert status_with(visitor, secret) == 401
    assert len(audited("token revoked")) == 1


def test_a_token_follows_its_role_and_keeps_it_from_being_deleted(office, sign_in):
    api, admin = Caller(office, ["history"]), sign_in()
    admin.submit(f"/roles/{api.role.id}", {"permissions": ["task"]})
    assert (api.get("/notifications").status_code, api.get("/task").status_code) == (403, 200)
    assert "in use" in admin.send(f"/roles/{api.role.id}/delete").visible_text
    admin.submit("/tokens", button="Yes, revoke it")
    assert "is deleted" in admin.send(f"/roles/{api.role.id}/delete").visible_text


def test_use_is_noted_without_a_write_for_each_call(office, api):
    api.get("/notifications")
    first, statements = last_use(), []

    def note(_connection, _cursor, statement, *_):
        statements.append(statement.split()[0])

    event.listen(db.engine, "before_cursor_execute", note)
    office.wait(minutes=4)
    api.get("/notifications")
    event.remove(db.engine, "before_cursor_execute", note)
    assert set(statements) == {"SELECT"}
    office.wait(minutes=2)
    api.get("/notifications")
    assert first < last_use() <= clock.now()


def test_a_read_does_not_wait_for_a_long_change(api):
    with db.engine.connect() as other:
        other.execute(SettingsRow.__table__.update().values(id=1))
        assert api.get("/notifications").status_code == 200
    api.get("/notifications")
    assert last_use()


def test_past_the_rate_a_token_is_told_when_to_come_back(office, api, monkeypatch):
    monkeypatch.setattr(callers, "MOST_A_MINUTE", 2)
    answers = [api.get("/notifications") for _ in range(3)]
    assert [answer.status_code for answer in answers] == [200, 200, 429]
    assert answers[2].json == {"error": "a token may make 2 calls a minute"}
    assert Caller(office).get("/notifications").status_code == 200
    later = callers.monotonic() + int(answers[2].headers["Retry-After"])
    monkeypatch.setattr(callers, "monotonic", lambda: later)
    assert api.get("/notifications").status_code == 200
