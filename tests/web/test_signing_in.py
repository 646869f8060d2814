from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from tests.support.web import PASSWORD, Client, add_user, is_signed_in, log_in
from webapp.accounts import signing_in
from webapp.accounts.throttle import Limit, TooMany


def at(address):
    return {"environ_overrides": {"REMOTE_ADDR": address}}


def test_signing_in_leads_to_the_page_that_was_wanted(visitor):
    user = add_user()
    page = visitor.visit("/users?q=a%26b")
    assert log_in(visitor, f" {user.email.upper()}", url=page).location == "/users?q=a%26b"


@pytest.mark.parametrize(
    "wanted", ["//other.example", "https://other.example", "/\\other.example", "/\t/other.example"]
)
def test_it_never_leads_to_another_site(visitor, wanted):
    assert log_in(visitor, add_user().email, url=f"/login?next={quote(wanted)}").location == "/start"


def test_every_failure_looks_alike_and_checks_one_hash(office, visitor, monkeypatch):
    office.apply({"type": "user", "ref": "u", "email": "invited@example.org", "role": "staff"})
    checked, real = [], signing_in.check_password_hash
    monkeypatch.setattr(signing_in, "check_password_hash", lambda *given: checked.append(1) or real(*given))
    tries = [(add_user().email, "a wrong one"), (add_user(active=False).email, PASSWORD)]
    pages = [log_in(visitor, *pair) for pair in (*tries, ("nobody@example.org", PASSWORD), ("invited@example.org", ""))]
    assert len({(page.status_code, page.visible_text) for page in pages}) == 1
    assert "The email or the password is wrong." in pages[0].visible_text
    assert "a wrong one" not in pages[0].text
    assert (len(checked), is_signed_in(visitor)) == (4, False)


def test_signing_out_also_ends_a_copy_of_the_cookie(sign_in, visitor):
    client = sign_in()
    visitor.set_cookie("postbook", client.get_cookie("postbook").value)
    assert is_signed_in(visitor)
    client.submit("/account", button="Sign out")
    assert (is_signed_in(client), is_signed_in(visitor)) == (False, False)


def test_ten_failures_stop_that_client_for_a_quarter_of_an_hour(office, visitor):
    email = add_user().email
    assert {log_in(visitor, email, "wrong").status_code for _ in range(10)} == {200}
    refused = log_in(visitor, email)
    assert (refused.status_code, "Try again in 15 minutes" in refused.visible_text) == (429, True)
    assert 0 < int(refused.headers["Retry-After"]) <= 900
    assert log_in(Client(office.app), email, **at("192.0.2.7")).status_code == 302
    office.wait(minutes=15)
    assert log_in(visitor, email).status_code == 302


def test_successes_are_not_counted(office, quick_hashes):
    email = add_user().email
    assert all(signing_in.authenticate(email, PASSWORD, "client") for _ in range(12))


def test_one_client_cannot_try_many_accounts(visitor):
    for number in range(50):
        signing_in.authenticate(f"{number}@example.org", "wrong", "2001:db8::/64")
    assert log_in(visitor, add_user().email, **at("2001:db8::99")).status_code == 429


def test_many_strangers_are_stopped_but_do_not_lock_the_owner_out(sign_in, visitor):
    owner = sign_in()
    owner.submit("/account", button="Sign out")
    for number in range(50):
        signing_in.authenticate(owner.user.email, "wrong", f"192.0.2.{number}")
    assert log_in(visitor, owner.user.email).status_code == 429
    assert log_in(owner, owner.user.email).status_code == 302


def test_a_limit_holds_over_parallel_connections(office):
    def attempt(_number):
        with office.app.app_context():
            try:
                Limit("test", 7, 1).take("one subject")
            except TooMany:
                return 0
            return 1

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(attempt, range(24))) == 7
