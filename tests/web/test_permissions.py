"""Every route, against the tables in access/. A key there is an endpoint or a whole blueprint."""

import re
import tomllib
from pathlib import Path

import pytest

from webapp.accounts.permissions import PERMISSIONS
from webapp.web import access, create_app

TABLE = {
    name: who
    for path in sorted((Path(__file__).parent / "access").glob("*.toml"))
    for name, who in tomllib.loads(path.read_text()).items()
}
OPEN = ("public", "sessionless")
pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


def expected(endpoint):
    while endpoint and endpoint not in TABLE:
        endpoint = endpoint.rpartition(".")[0]
    return TABLE.get(endpoint)


def example(placeholder):
    """One of the words that it allows, or an id that nothing has, so that an allowed request changes nothing."""
    choices = re.match(r"<any\((.*)\):", placeholder[0])
    return min(re.findall(r"[\w.-]+", choices[1])) if choices else "987654"


def routes(app):
    for rule in app.url_map.iter_rules():
        url = re.sub("<.*?>", example, rule.rule)
        for method in sorted(rule.methods - {"HEAD", "OPTIONS"}):
            yield method, url, rule.endpoint, expected(rule.endpoint)


def ask(client, method, url):
    return client.get(url) if method == "GET" else client.open(url, method=method, data={"csrf_token": client.token})


def test_every_route_is_listed_and_declares_what_is_listed(office):
    rules = {"public": access.public, "sessionless": access.sessionless, "signed in": access.signed_in}
    for _, url, endpoint, who in routes(office.app):
        assert who, f"add {endpoint} to a table in tests/web/access"
        rule = access.rule_of(endpoint)
        assert rule == rules[who] if isinstance(who, str) else set(rule.any_of) == set(who), url


def test_a_visitor_is_sent_to_sign_in(office, visitor):
    for method, url, _, who in routes(office.app):
        to_login = (ask(visitor, method, url).location or "").startswith("/login")
        assert to_login or who in OPEN, (method, url)
        assert not (to_login and who in OPEN and method == "GET"), url


@pytest.mark.parametrize("permission", PERMISSIONS)
@pytest.mark.parametrize("held", ["alone", "all but"])
def test_a_route_opens_exactly_for_its_permissions(office, sign_in, permission, held):
    permissions = {permission} if held == "alone" else PERMISSIONS.keys() - {permission}
    client = sign_in(permissions)
    for method, url, endpoint, who in routes(office.app):
        if who in OPEN or endpoint == "auth.logout":
            continue
        answer = ask(client, method, url)
        if who == "signed in" or permissions & set(who):
            assert answer.status_code not in (401, 403) and answer.status_code < 500, (method, url)  # noqa: PT018
            assert not (answer.location or "").startswith("/login"), (method, url)
        elif url == "/":
            assert answer.location == "/start"
        else:
            assert answer.status_code == 403, (method, url)
            assert all(name in answer.soup.main.text for name in who), (method, url)


def test_a_change_without_a_csrf_token_is_refused(office, sign_in):
    client = sign_in()
    for method, url, _, who in routes(office.app):
        if method != "GET" and who != "sessionless":
            answer = client.open(url, method=method)
            assert (answer.status_code, "This form has expired" in answer.text) == (400, True), url


def test_a_view_that_says_nothing_is_refused_to_all(office, sign_in):
    app = create_app(office.app.config["POSTBOOK"])
    app.add_url_rule("/forgotten", view_func=lambda: "secret")
    client = sign_in()
    client.application = app
    assert client.get("/forgotten").status_code == 403


def test_the_menu_offers_only_what_the_user_may_open(sign_in):
    client = sign_in(["task"])
    page = client.visit("/")
    assert page.request.path == "/task"
    assert [link.text for link in page.soup.select("nav.side a")] == ["Task"]
    assert sign_in([]).visit("/").request.path == "/account"
