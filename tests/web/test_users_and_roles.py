from tests.support.web import PASSWORD, Client, add_user, audited, is_signed_in, log_in


def test_a_user_made_with_a_password_signs_in_and_gets_no_mail(office, sign_in, visitor):
    sign_in().submit("/users/new", {"email": "new@example.org", "password": PASSWORD, "role": "auditor"})
    assert log_in(visitor, "new@example.org").status_code == 302
    assert (office.history(), audited("user created")) == ([], ["new@example.org: auditor, active"])


def test_a_refused_user_is_not_half_made(sign_in):
    admin = sign_in()
    page = admin.submit("/users/new", {"name": "Zoë", "email": "new@example.org", "password": "short"})
    assert (list(page.errors), page.soup.select_one("#name")["value"]) == (["password"], "Zoë")
    assert "already belongs" in admin.submit(page, {"email": admin.user.email}).errors["email"]
    assert audited("user created") == []


def test_deactivating_ends_sessions_for_good(sign_in):
    admin, staff = sign_in(), sign_in("staff")
    admin.submit(f"/users/{staff.user.id}", {"active": False})
    assert not is_signed_in(staff)
    admin.submit(f"/users/{staff.user.id}", {"active": True})
    assert (is_signed_in(staff), staff.user.role.name) == (False, "staff")


def test_the_last_admin_stays(sign_in):
    admin = sign_in()
    assert "last active admin" in admin.submit(f"/users/{admin.user.id}", {"active": False}).errors["active"]
    assert "last active admin" in admin.submit(f"/users/{admin.user.id}", {"role": "staff"}).errors["role"]


def test_changing_your_own_address_keeps_this_session(sign_in):
    admin = sign_in()
    assert "moved@example.org" in admin.submit(f"/users/{admin.user.id}", {"email": "moved@example.org"}).visible_text


def test_a_role_holds_at_once_and_is_audited(sign_in):
    admin = sign_in()
    page = admin.submit("/roles/new", {"name": "operator", "permissions": ["task"]})
    operator = sign_in("operator")
    assert operator.get("/task").status_code == 200
    admin.submit(page.soup.find("a", string="operator")["href"], {"permissions": False})
    assert operator.get("/task").status_code == 403
    assert audited("role changed") == ["operator (task) → operator (no permissions)"]


def test_the_admin_role_cannot_be_changed_deleted_or_imitated(sign_in):
    admin = sign_in()
    url = f"/roles/{admin.user.role_id}"
    assert "cannot be changed" in admin.submit(url, {"permissions": ["users"]}).visible_text
    assert "cannot be changed" in admin.send(f"{url}/delete").visible_text
    assert "already a role" in admin.submit("/roles/new", {"name": "Admin"}).errors["name"]


def test_only_an_unused_role_can_be_deleted(office, sign_in):
    admin, user = sign_in(), add_user(["task"])
    url = f"/roles/{user.role_id}"
    assert "in use" in admin.submit(url, button="Yes, delete it").visible_text
    office.apply({"type": "user", "ref": user.ref, "role": "staff"})
    admin.submit(url, button="Yes, delete it")
    assert (admin.get(url).status_code, len(audited("role deleted"))) == (404, 1)


def test_users_change_their_own_details_but_not_their_role(sign_in):
    client = sign_in("auditor", language="nl")
    page = client.submit("/account", {"name": "Ines", "timezone": "asia/tokyo", "digest": True})
    assert "Saved." in page.visible_text
    client.send("/account", {"name": "Ines", "digest": "y", "role": "admin"})
    user = client.user
    assert (user.timezone, user.digest, user.language, user.role.name) == ("Asia/Tokyo", True, "nl", "auditor")


def test_a_new_password_needs_the_old_and_ends_other_sessions(office, sign_in):
    client, other = sign_in("staff"), Client(office.app)
    log_in(other, client.user.email)
    new = {"password": "a new password"}
    assert list(client.submit("/account/password", new | {"current": "wrong"}).errors) == ["current"]
    assert is_signed_in(other)
    client.submit("/account/password", new | {"current": PASSWORD})
    assert (is_signed_in(client), is_signed_in(other)) == (True, False)
