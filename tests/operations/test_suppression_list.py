from sqlalchemy import update

from tests.support.browser import check_page, log_in, sqlite_only
from tests.support.records import crowd, notice, notices_to
from webapp.audit import AuditEntry
from webapp.db import db
from webapp.outbox import suppressions
from webapp.outbox.suppressions import Scope, Suppression


def block(*addresses, scope=Scope.SUPPRESSED, reason="550 <b>No such user</b>"):
    for address in addresses:
        suppressions.block(address, scope, reason)
    db.session.commit()


def listed(page):
    return [next(cell.stripped_strings) for cell in page.soup.select("tbody td:first-child")]


def test_a_refused_mailbox_is_listed_with_its_mail(office, sign_in):
    office.apply(*notices_to("reject"))
    office.drain()
    page = sign_in().visit("/suppressions")
    assert listed(page) == ["reject@example.org"]
    assert page.soup.select_one("tbody a")["href"] == f"/history/{office.only()['id']}"
    assert not sign_in(["settings"], email="other@example.org").visit("/suppressions").soup.select("tbody a")


def test_undo_lets_mail_go_and_is_audited_once(office, sign_in):
    block("zoe@example.org")
    office.apply(*notices_to("zoe"))
    office.drain()
    client = sign_in()
    page = client.visit("/suppressions")
    assert "<b>No such user</b>" in page.visible_text
    assert listed(client.submit(page, {}, button="Undo")) == []
    assert (
        "no longer on the list" in client.submit(page, {"submission": "from another tab"}, button="Undo").visible_text
    )
    entry = db.session.query(AuditEntry).filter_by(action="suppression undone").one()
    assert (entry.actor, entry.detail.split(":")[0]) == (client.user.actor.name, "zoe@example.org")
    office.apply(notice(ref="second"))
    office.drain()
    assert [mail["status"] for mail in office.history()] == ["skipped", "sent"]


def test_opt_outs_are_apart_and_cannot_be_undone_here(office, sign_in):
    block("zoe@example.org", scope=Scope.OPT_OUT)
    client = sign_in()
    assert listed(client.visit("/suppressions")) == []
    client.send("/suppressions/undo", {"key": suppressions.address_key("zoe@example.org").hex()})
    assert listed(client.visit("/suppressions/opt-outs")) == ["zoe@example.org"]
    assert client.send("/suppressions/undo", {"key": "nonsense"}).status_code == 400


def test_an_erased_entry_shows_no_address_and_is_found_by_the_whole_one(office, sign_in):
    block("zoe@example.org", "ann@example.org")
    db.session.execute(update(Suppression).where(Suppression.address == "zoe@example.org").values(address=None))
    db.session.commit()
    client = sign_in()
    assert listed(client.visit("/suppressions?q=ANN")) == ["ann@example.org"]
    assert listed(client.visit("/suppressions?q=zoe")) == []
    assert listed(client.visit("/suppressions?q=Zoe@example.org")) == ["Erased address"]


def test_a_long_list_has_pages(office, sign_in):
    block(*(addresses := [f"{name}@example.org" for name in crowd(55)]))
    client = sign_in()
    first = client.visit("/suppressions")
    second = client.visit(first.soup.select_one("[rel=next]")["href"])
    assert sorted(listed(first) + listed(second)) == sorted(addresses)


@sqlite_only
def test_in_a_browser(office, page):
    block("zoe@example.org")
    log_in(page)
    page.goto("/suppressions")
    check_page(page)
    page.get_by_role("button", name="Undo").click()
    assert "Mail can go to zoe@example.org again" in page.get_by_role("status").inner_text()
