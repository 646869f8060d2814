"""Only someone who may manage users decides what the password mail says, and where it leads."""

import pytest

from tests.support.browser import sqlite_only
from tests.support.wording import saved
from webapp import settings
from webapp.db import db

pytestmark = sqlite_only


@pytest.mark.parametrize("name", ["user.invitation", "user.password_reset"])
def test_account_mail_is_worded_only_with_users(sign_in, name):
    url, writer, both = f"/templates/{name}/en", sign_in(["templates"]), sign_in(["templates", "users"])
    both.submit(url, {"body": "Ours: {{ link }}"}, button="Save")
    assert [url in client.visit("/templates").text for client in (writer, both)] == [False, True]
    assert ["Revert to" in client.visit(f"{url}/0").text for client in (writer, both)] == [False, True]

    fields = {"csrf_token": writer.token, "subject": "S", "body": "Theirs: {{ link }}", "seen": 1, "action": "save"}
    assert [writer.post(path, data=fields).status_code for path in (url, f"{url}/0/revert")] == [403, 403]
    assert (saved(name)[0].body, saved(name)[1]) == ("Ours: {{ link }}\n", 1)


def test_the_site_address_is_changed_only_with_users(sign_in):
    def after(permissions, fields):
        page = sign_in(permissions).submit("/settings", fields)
        db.session.rollback()
        return settings.current().site_url, "needs the users permission" in page.errors.get("site_url", "")

    assert after(["settings"], {"site_url": "https://other.example.org"}) == (None, True)
    assert after(["settings", "users"], {"site_url": "https://ours.example.org"}) == ("https://ours.example.org", False)
    assert after(["settings"], {"site_name": "Ours"}) == ("https://ours.example.org", False)
