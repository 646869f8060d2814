import pytest

from tests.support.cases import case, inbox, item, open_case
from tests.support.records import edit, user
from webapp import clock, settings
from webapp.cases import digest
from webapp.cases.models import Case
from webapp.db import db
from webapp.delivery import claims
from webapp.outbox import actions, senders, states


@pytest.fixture(autouse=True)
def _ines_wants_a_digest(office):
    office.settings(timezone="Europe/Berlin", case_digest_time="17:00")
    open_case(office)
    office.apply(edit("user", "ines", digest=True))


def said(text):
    return item("message", text[:20], author="client", text=text)


def at_five(office, day=1):
    office.move_to(f"2027-04-{day:02}T17:00:01+02:00")
    office.drain()
    return inbox(office, "ines")


def test_one_mail_a_day_carries_everything_and_history_ties_them(office):
    office.apply(said("Alpha"), case("second", title="Visa", due="2027-03-01", client=None))
    office.drain()
    assert office.smtp.received == []
    (mail,) = at_five(office)
    assert all(words in mail.text for words in ("Alpha", "Work permit", "Visa", "Created", "Overdue"))
    carrier = office.row(status="sent")
    carried = digest.carried_by(carrier)
    assert [row.kind for row in carried] == ["case.message_added", "case.created", "case.overdue"]
    assert all(row.status == "skipped" and f"notification {carrier.id}." in row.reason for row in carried)
    assert set(digest.carriers(row.id for row in carried).values()) == {carrier}
    office.apply(user("ada", role="admin"))
    assert len(at_five(office, 2)) == 1


def test_what_arrives_during_a_retry_waits_for_the_next_digest(office):
    office.apply(said("Alpha"))
    office.smtp.script("rcpt", "451 4.3.0 Later", times=1)
    at_five(office)
    office.apply(said("Beta"))
    office.wait(minutes=16)
    office.drain()
    assert [("Alpha" in mail.text, "Beta" in mail.text) for mail in at_five(office, 2)] == [
        (True, False),
        (False, True),
    ]


def test_switching_it_off_loses_nothing(office):
    office.apply(said("Alpha"))
    office.apply(edit("user", "ines", digest=False), said("Beta"))
    office.drain()
    assert [("Alpha" in mail.text, "Beta" in mail.text) for mail in at_five(office)] == [(False, True), (True, False)]


@pytest.mark.parametrize("leaving", [case(staff=["ada"]), edit("user", "ines", active=False)])
def test_what_waited_for_someone_who_left_goes_to_the_new_staff(office, leaving):
    office.apply(user("ada", role="admin"), said("Alpha"))
    office.apply(leaving)
    assert at_five(office) == []
    assert sum("Alpha" in mail.text for mail in inbox(office, "ada")) == 1
    assert "no longer the case's staff" in office.only(to="ines@example.org", kind="case.message_added")["reason"]


def test_what_is_no_longer_true_is_left_out_and_says_so(office):
    office.apply(case(due="2027-03-01"), notify=False)
    office.drain()
    office.apply(case(status="closed"))
    assert "Overdue" not in at_five(office)[0].text
    assert "closed" in office.only(kind="case.overdue", status="cancelled")["reason"]


def test_a_huge_day_is_split_and_whole(office):
    office.apply(case(title="T" * 500), notify=False)
    office.apply(*(said(f"word{number}x " + "long " * 2000) for number in range(digest.MOST_LINES)))
    office.apply(
        *(
            case(f"c{number}", title=f"word{number}y".ljust(500, "z"), client=None, due="2028-01-01")
            for number in range(301)
        )
    )
    text = "".join(mail.text for mail in at_five(office))
    assert len(inbox(office, "ines")) == 3
    assert {text.count(f"word{number}{mark}") for number in range(300) for mark in "xy"} == {1}


def test_a_resend_carries_the_same_entries(office):
    office.apply(said("Alpha"))
    at_five(office)
    actions.resend(office.row(kind="case.digest"), "Ines")
    db.session.commit()
    assert ["Alpha" in mail.text for mail in at_five(office, 2)] == [True, True]


def test_what_arrives_while_the_digest_is_on_the_wire_waits_for_the_next(office):
    office.apply(said("Alpha"))
    office.move_to("2027-04-01T17:00:01+02:00")
    [waiting] = [entry["id"] for entry in office.history(kind="case.digest")]
    held = states.claimed(1, "elsewhere", "default", clock.now())
    assert len(claims.claim({waiting: senders.load(settings.site())[senders.SITE]}, held, clock.now())) == 1
    db.session.commit()
    office.apply(said("Beta"))
    assert [mail["status"] for mail in office.history(kind="case.digest")] == ["processing", "scheduled"]


def test_the_pages_lead_from_an_entry_to_its_digest_and_back(office, sign_in):
    office.apply(said("Alpha"))
    at_five(office)
    admin, own, carrier = sign_in(), office.only(status="skipped")["id"], office.only(status="sent")["id"]
    for url, other in [(f"/history/{own}", carrier), (f"/history/{carrier}", own)]:
        assert admin.visit(url).soup.select(f"main a[href='/history/{other}']")
    timeline = admin.visit(f"/cases/{office.get(Case, 'permit').id}")
    assert "Sent In the digest for ines@example.org" in timeline.visible_text


def test_history_alone_does_not_show_what_staff_mail_quotes(office, sign_in):
    office.apply(user("omar"), case(staff=["ines", "omar"]), notify=False)
    office.apply(item("activity", author="client", text="Internal remark"))
    at_five(office)
    auditor = sign_in("auditor")
    for url in ["/history", *(f"/history/{mail['id']}" for mail in office.history())]:
        page = auditor.visit(url)
        assert (page.status_code, "Internal remark" in page.text, "Work permit [#" in page.text) == (200, False, False)


def test_a_waiting_digest_follows_a_change_of_its_time(office):
    office.apply(said("Hello"))
    office.settings(case_digest_time="12:30")
    assert office.only(kind="case.digest")["due_at"] == "2027-04-01T10:30:00+00:00"
    office.settings(timezone="Europe/London")
    office.move_to("2027-04-01T11:29Z")
    office.drain()
    assert not inbox(office, "ines")
    office.wait(minutes=1)
    office.drain()
    assert len(inbox(office, "ines")) == 1


def test_a_digest_says_what_changed_by_whom_and_for_which_client(office):
    office.apply(edit("case", "permit", title="Visa", due="2027-06-01"))
    office.wait(days=1)
    office.drain()
    [mail] = inbox(office, "ines")
    for words in ("Client: Zoe", "By: command line", "Title: Work permit → Visa", "Due: – → Tuesday, 1 June 2027"):
        assert words in mail.text
