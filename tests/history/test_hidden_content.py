import json

import pytest

from tests.support.cases import open_case
from tests.support.history import exported, listed
from tests.support.records import edit
from webapp.accounts.permissions import Actor
from webapp.history import visibility


@pytest.fixture
def internal(office):
    """A staff member's mail about a case, which has a BCC copy."""
    office.settings(bcc_emails=["archive@example.org"])
    open_case(office)
    office.apply(edit("case", "permit", title="Asylum appeal"))
    office.drain()
    return office.row(to="ines@example.org")


def test_nothing_internal_shows_or_matches_without_the_permission(internal, sign_in):
    outsider, insider, one = sign_in(["history", "resend"]), sign_in(["history", "cases"]), internal.id
    for path in ("/history", f"/history/{one}", "/history/export.csv", f"/history?topic={internal.topic}"):
        assert "Asylum" in insider.get(path).text, path
        assert "Asylum" not in outsider.get(path).text, path
    for path in ("/history?subject=asylum", "/search?q=asylum"):
        assert (listed(insider.get(path)), listed(outsider.get(path))) == ([one], [])
    assert "Nothing matches" in outsider.get("/search?q=asylum").text
    assert exported(outsider, "subject=asylum") == []
    for path in (f"/history/{one}/body", f"/history/{one}/mail.eml"):
        assert (insider.get(path).status_code, outsider.get(path).status_code) == (200, 403)
    assert outsider.send(f"/history/{one}/resend").status_code == 403


def test_a_bcc_copy_is_as_hidden_as_its_original(internal, sign_in):
    outsider, copy = sign_in(["history"]), internal.bcc_copies[0].id
    assert "Asylum" in sign_in().get(f"/history/{copy}").text
    assert "Asylum" not in outsider.get(f"/history/{copy}").text
    assert outsider.get(f"/history/{copy}/mail.eml").status_code == 403


def test_plain_data_is_masked_alike(internal):
    assert "Asylum" in json.dumps(visibility.as_data(Actor("a", frozenset(["cases"])), internal))
    assert "Asylum" not in json.dumps(visibility.as_data(Actor("b", frozenset(["history"])), internal))
