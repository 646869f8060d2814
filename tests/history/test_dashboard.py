import re

from tests.operations.reports import bounce_back
from tests.support.cases import item, open_case
from tests.support.history import fail_unconfirmed, listed, verdict
from tests.support.records import booking, notices_to
from webapp.accounts.models import User
from webapp.db import db


def test_an_empty_install_says_what_to_do(office, sign_in):
    assert "First steps" in sign_in().visit("/").visible_text


def test_every_bar_leads_to_exactly_its_rows(office, sign_in):
    office.settings(bcc_emails=["archive@example.org"])
    office.apply(*booking(start="2027-04-05T09:00"), *notices_to("reject", "spam", "tempfail", "dropalways"))
    fail_unconfirmed(office)
    office.apply(*notices_to("late"))
    office.wait(hours=3)  # Past midnight for the viewer.
    office.drain()
    client = sign_in(timezone="Pacific/Honolulu")
    page, totals = client.visit("/"), {}
    for chart in ("needs", "days", "causes", "lateness", "coming"):
        for bar in page.soup.select(f"#{chart} a[href^='/history']"):
            count = int(re.search(r"\d+", (bar.strong or bar).text)[0])
            assert len(listed(client.visit(bar["href"]))) == count, bar["href"]
            totals[chart] = totals.get(chart, 0) + count
    assert totals == {"needs": 1 + 3, "days": 2 + 3, "causes": 4, "lateness": 2, "coming": 2}
    assert page.soup.select("#lateness strong")[-1].text == "1"


def test_a_resent_failure_no_longer_needs_a_person(office, sign_in):
    office.apply(*notices_to("spam"))
    office.drain()
    client = sign_in()
    assert "1 mail failed for good" in client.visit("/").soup.select_one("#needs").text
    client.submit(f"/history/{office.only()['id']}", button="Resend")
    assert not client.visit("/").soup.select("#needs a[href^='/history']")


def test_nor_does_a_resent_bounce(office, sign_in):
    office.apply(*notices_to("zoe"))
    office.drain()
    bounce_back(office.only())
    client = sign_in()
    assert "1 mail bounced" in client.visit("/").soup.select_one("#needs").text
    client.submit(f"/history/{office.only()['id']}", button="Resend")
    assert not client.visit("/").soup.select("#needs a[href^='/history']")


def test_mail_in_a_digest_is_shown_as_no_problem(office, sign_in):
    open_case(office)
    office.get(User, "ines").digest = True
    db.session.commit()
    office.apply(item("message", author="client"))
    office.wait(days=1)
    office.drain()
    client = sign_in()
    assert not client.visit("/").soup.select("#needs a[href^='/history'], #causes a")
    assert [badge.text for badge in client.visit("/history?status=skipped").soup.select("td .badge")] == ["In digest"]
    assert verdict(client.visit(f"/history/{office.only(status='skipped')['id']}")).startswith("Sent: ")
