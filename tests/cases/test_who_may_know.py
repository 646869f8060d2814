"""Someone who has lost the right to read a case, or has been replaced in it, does not get it back."""

import pytest

from tests.operations.reports import bounce_back
from tests.support.api import Caller
from tests.support.cases import case, client_path, inbox, item, open_case
from tests.support.history import exported
from tests.support.outbox import act, copies
from tests.support.records import edit, person, user
from tests.support.web import add_user
from webapp.accounts.permissions import Actor
from webapp.cases.models import Case, Document
from webapp.db import db
from webapp.errors import Forbidden
from webapp.outbox import actions
from webapp.people.models import Person
from webapp.records.users import role_named

SECRET = "zanzibar"
ORGANISER = Actor("an organiser", frozenset({"events", "history", "settings"}))


def page_of(office, client):
    return client.visit(f"/cases/{office.get(Case, 'permit').id}")


def link_for(office, name):
    office.apply(edit("case", "permit", status="waiting" if office.get(Case, "permit").status == "open" else "open"))
    office.drain()
    return client_path(inbox(office, name)[-1])


def readers(office):
    return {mail.recipients[0].partition("@")[0] for mail in office.smtp.received if SECRET in mail.text}


@pytest.mark.parametrize("digest", [False, True])
@pytest.mark.parametrize("waiting", [False, True])
@pytest.mark.parametrize("how", ["another role", "her role loses it"])
def test_staff_who_may_no_longer_open_a_case_are_not_its_staff(office, sign_in, how, waiting, digest):
    admin = sign_in(email="boss@example.org")
    office.apply(person(), user(digest=digest), case(), notify=False)
    writes = item("message", author="client", text=SECRET)
    office.apply(*[writes] * waiting)
    if how == "another role":
        office.apply(edit("user", "ines", role="auditor"))
    else:
        admin.submit(f"/roles/{role_named('staff').id}", {"permissions": ["history"]})
    office.apply(writes)
    office.wait(days=1, minutes=1)
    office.drain()
    assert readers(office) == {"boss"}
    page = page_of(office, admin).visible_text
    assert "Ines (may no longer open cases)" in page
    assert "its mail goes to all admins" in page


@pytest.mark.parametrize("failed_once", [False, True])
def test_waiting_mail_goes_to_the_new_staff(office, failed_once):
    open_case(office)
    office.apply(user("omar"), item("message", author="client", text=SECRET))
    if failed_once:
        office.smtp.script("rcpt", "451 4.3.0 Later", times=1)
        office.drain()
    report = office.apply(case(staff=["omar"]))
    office.wait(hours=1)
    office.drain()
    assert (readers(office), report.mails, copies(office.smtp)) == ({"omar"}, 2, {"omar": 2})
    assert office.only(to="ines@example.org")["cause"] == "no longer staff"


def fail_to_tell_ines(office, *, digest=False):
    office.apply(person(), user(digest=digest), user("omar"), case(), notify=False)
    office.apply(item("message", author="client", text=SECRET))
    office.smtp.script("dot", "554 5.7.1 Refused", times=1)
    office.wait(days=1, minutes=1)
    office.drain()
    [failed] = office.history(needs_attention=True)
    return failed["id"]


@pytest.mark.parametrize("how", ["in a digest", "with a resend pending"])
def test_failed_mail_goes_to_the_new_staff_and_is_closed(office, how):
    failed = fail_to_tell_ines(office, digest=how == "in a digest")
    if how == "with a resend pending":
        act(actions.resend, failed)
    promised = office.apply(case(staff=["omar"])).mails
    office.drain()
    assert (readers(office), copies(office.smtp)) == ({"omar"}, {"omar": promised})
    assert not office.history(needs_attention=True)


def test_a_failure_needs_attention_again_when_the_case_comes_back(office):
    failed = fail_to_tell_ines(office)
    office.apply(case(staff=["omar"]))
    assert not office.history(needs_attention=True)
    office.apply(case(staff=["ines"]))
    office.drain()
    assert ([mail["id"] for mail in office.history(needs_attention=True)], readers(office)) == ([failed], set())


def test_a_feed_that_is_sent_again_shows_the_new_client_nothing(office):
    open_case(office)
    feed = [item("activity", text=SECRET, visible=visible) for visible in (False, True)]
    office.apply(*feed, notify=False)
    office.apply(person("yan"), case(client="yan"))
    office.apply(*feed)
    office.drain()
    assert readers(office) == set()


def test_mail_that_waits_for_the_admins_goes_to_staff_who_are_active_again(office):
    add_user(email="boss@example.org")
    office.apply(person(), user(active=False), case(), notify=False)
    office.apply(item("message", author="client", text=SECRET), edit("user", "ines", active=True))
    office.drain()
    assert readers(office) == {"ines"}


@pytest.mark.parametrize(("notify", "going"), [(True, 1), (False, 0)])
def test_taking_a_digest_user_off_a_case_counts_what_goes(office, notify, going):
    office.apply(person(), user(digest=True), user("omar"), case(staff=["ines", "omar"]), notify=False)
    office.apply(*(item("message", f"m{number}", author="client") for number in range(7)))
    office.drain()
    office.smtp.received.clear()
    report = office.apply(case(staff=["omar"]), notify=notify)
    office.wait(days=1, minutes=1)
    office.drain()
    assert (report.mails, len(office.smtp.received)) == (going, going)


def test_a_silent_reassignment_hands_nothing_over(office):
    office.apply(person(), user(digest=True), user("omar"), case(), notify=False)
    office.apply(item("message", "a", author="client"), item("message", "b", author="client"))
    report = office.apply(case(staff=["omar"]), notify=False)
    office.wait(days=1, minutes=1)
    office.drain()
    assert (report.mails, report.withheld, office.smtp.received) == (0, 3, [])


@pytest.mark.parametrize("kept", [False, True])
def test_a_replaced_contact_is_no_fallback_unless_kept(office, kept):
    open_case(office, client=None, contact_email="old@example.org")
    office.apply(edit("case", "permit", client="zoe", **{"contact_email": "old@example.org"} if kept else {}))
    office.apply(item("message", text=SECRET))
    office.drain()
    office.apply(edit("person", "zoe", active=False), edit("case", "permit", status="waiting"))
    office.drain()
    assert len(inbox(office, "old")) == kept


@pytest.mark.parametrize("kept", [False, True])
def test_the_form_keeps_the_contact_of_an_earlier_client_only_when_asked(office, sign_in, kept):
    open_case(office, client=None, contact_email="old@example.org")
    client = sign_in()
    form = client.submit(f"/cases/{office.get(Case, 'permit').id}/edit", {"find": "zoe"}, button="Find")
    client.submit(form, {"keep_contact": kept}, button="Save")
    stored = office.get(Case, "permit")
    assert (stored.client.ref, stored.contact_email) == ("zoe", "old@example.org" if kept else None)


@pytest.mark.parametrize(
    ("first", "steps"),
    [
        ({}, [{"client": "yan"}]),
        ({}, [{"client": None}, {"client": "yan"}]),
        ({}, [{"client": None, "contact_email": "yan@example.org"}]),
        ({"client": None, "contact_email": "zoe@example.org"}, [{"contact_email": "yan@example.org"}]),
    ],
)
def test_a_new_client_sees_nothing_of_the_old_ones_until_it_is_shown(office, sign_in, visitor, first, steps):
    open_case(office, **first)
    office.apply(
        person("yan"),
        item("message", "to", text=SECRET),
        item("message", "from", author="client", text=f"{SECRET} again"),
        item("document", "scan", author="client", name=f"{SECRET}.pdf", visible=True, content="aGk="),
        item("activity", text=SECRET, visible=True),
        item("task", title=SECRET, client_action=True),
    )
    office.apply(*(edit("case", "permit", **step) for step in steps), item("message", "new", text="Welcome"))
    office.drain()
    path = client_path(inbox(office, "yan")[0])
    assert (SECRET in visitor.get(path).text, "Welcome" in visitor.get(path).text) == (False, True)
    assert visitor.get(f"{path}/documents/{office.get(Document, 'scan').id}").status_code == 404
    assert readers(office) == {"ines"}

    office.apply(edit("message", "from", held_back=False), edit("task", "one", held_back=False))
    page = visitor.get(path)
    authors = {line.select_one(".prose").text: line.strong.text for line in page.soup.select(".timeline li")}
    assert authors[f"{SECRET} again"] == "An earlier contact"
    assert page.soup.select_one(".notice.warn li").text == SECRET


def test_sending_the_same_records_again_shows_the_new_client_nothing(office):
    open_case(office)
    records = [person("yan"), item("activity", text=SECRET, visible=True), case(client="yan")]
    assert office.apply(*records).mails == 0
    assert office.apply(*records).changed == 0
    office.drain()
    assert readers(office) == set()


def test_a_contact_whose_mailbox_was_only_full_was_a_real_client(office, visitor):
    open_case(office, client=None, contact_email="anna@example.org")
    office.apply(item("message", text=SECRET))
    office.drain()
    bounce_back(office.only())
    office.apply(edit("case", "permit", contact_email="bert@example.org"))
    assert SECRET not in visitor.get(link_for(office, "bert")).text


def test_a_message_that_failed_for_good_goes_to_the_new_staff(office):
    open_case(office)
    office.smtp.script("dot", "554 5.7.1 Refused", times=1)
    office.apply(user("omar"), item("message", author="client", text=SECRET))
    office.drain()
    office.apply(case(staff=["omar"]))
    office.drain()
    assert (readers(office), office.history(needs_attention=True)) == ({"omar"}, [])


def test_links_that_were_missed_are_not_offered_once_one_has_arrived(office, sign_in):
    office.apply(person(email="reject@example.org"), user(), case(), notify=False)
    client, zoe = sign_in(), f"/people/{office.get(Person, 'zoe').id}"
    for _ in range(2):
        client.submit(page_of(office, client), button="Email the client a link")
        office.wait(minutes=1)
        office.drain()
    office.apply(person())
    assert len(client.visit(zoe).soup.select("#missed label")) == 1
    link_for(office, "zoe")
    assert not client.visit(zoe).soup.select("#missed")


def test_correcting_a_contact_who_was_never_reached_offers_what_they_missed(office, sign_in):
    open_case(office, client=None, contact_email="reject@example.org")
    office.apply(item("message", text=SECRET))
    office.drain()
    office.apply(edit("case", "permit", contact_email="zoe@example.org"))
    sign_in().submit(f"/why/cases/{office.get(Case, 'permit').id}", button="Send what was missed")
    office.drain()
    assert readers(office) == {"zoe"}


def test_linking_the_contact_as_a_person_hides_nothing(office, visitor):
    open_case(office, client=None, contact_email="Zoe@example.org")
    office.apply(item("message", text=SECRET), edit("case", "permit", client="zoe"))
    assert SECRET in visitor.get(link_for(office, "zoe")).text


def test_a_new_client_is_offered_a_link(office, sign_in, visitor):
    open_case(office)
    client = sign_in()
    assert not page_of(office, client).soup.select("#no-link")
    office.apply(person("yan"), case(client="yan"))
    page = client.submit(page_of(office, client), button="Email them a link")
    office.drain()
    assert not page.soup.select("#no-link")
    assert visitor.get(client_path(inbox(office, "yan")[0])).status_code == 200


def test_a_message_typed_for_one_client_does_not_go_to_the_next(office, sign_in):
    open_case(office)
    client = sign_in()
    stale = page_of(office, client)
    office.apply(person("yan"), case(client="yan"))
    refused = client.submit(stale, {"text": SECRET}, button="Send message")
    office.drain()
    assert ("Mail now goes to yan@example.org" in refused.visible_text, readers(office)) == (True, set())
    client.submit(refused, button="Send message")
    office.drain()
    assert readers(office) == {"yan"}


def test_any_message_can_be_hidden_and_shown_again(office, sign_in, visitor):
    open_case(office)
    path, client = link_for(office, "zoe"), sign_in()
    office.apply(item("message", text=SECRET))
    page = client.submit(page_of(office, client), button="Hide from the client")
    office.drain()
    assert (SECRET in visitor.get(path).text, readers(office)) == (False, set())
    client.submit(page, button="Show to the client")
    office.drain()
    assert (SECRET in visitor.get(path).text, readers(office)) == (True, {"zoe"})


def test_mail_for_a_contact_is_not_sent_to_their_successor(office, sign_in):
    open_case(office, client=None, contact_email="spam@example.org")
    office.apply(edit("case", "permit", status="waiting"))
    office.drain()
    office.apply(item("message", text=SECRET), edit("case", "permit", status="open"))
    office.apply(edit("case", "permit", contact_email="new@example.org"))
    act(actions.retry, office.only(status="failed")["id"])
    office.drain()
    assert [entry["cause"] for entry in office.history(to="spam@example.org")] == ["no longer the client"] * 3
    assert not inbox(office, "new")


@pytest.mark.parametrize(
    "there_and_back",
    [
        [edit("person", "zoe", email="new@example.org"), edit("person", "zoe", email="zoe@example.org")],
        [edit("person", "zoe", email=None), edit("person", "zoe", email="zoe@example.org")],
        [edit("person", "zoe", active=False), edit("person", "zoe", active=True)],
    ],
)
def test_a_revoked_link_stays_revoked(office, visitor, there_and_back):
    open_case(office)
    path = link_for(office, "zoe")
    office.apply(
        edit("person", "zoe", name="Zoë", email="ZOE@example.org"), edit("person", "zoe", email="zoe@example.org")
    )
    assert visitor.get(path).status_code == 200
    office.apply(*there_and_back)
    assert visitor.get(path).status_code == 404
    assert visitor.get(link_for(office, "zoe")).status_code == 200


def test_diverting_a_clients_mail_needs_access_to_cases(office, sign_in):
    open_case(office)
    office.apply(person("yan"), person("noor", active=False), case("other", client="noor"))
    office.apply(edit("person", "yan", email="a@example.org"), edit("person", "zoe", name="Zoë"), actor=ORGANISER)
    for record in (
        edit("person", "zoe", email="mine@example.org"),
        edit("person", "noor", active=True),
        {"type": "settings", "bcc_emails": ["mine@example.org"]},
    ):
        with pytest.raises(Forbidden, match="needs the cases permission"):
            office.apply(record, actor=ORGANISER)
    assert Caller(office, ["events"]).apply(edit("person", "zoe", email="mine@example.org")).status_code == 403
    page = sign_in(["events"]).submit(f"/people/{office.get(Person, 'zoe').id}/edit", {"email": "mine@example.org"})
    assert "cases permission" in page.errors["email"]
    assert office.get(Person, "zoe").email == "zoe@example.org"


def test_an_auditor_finds_no_title_of_a_case_without_a_client(office, sign_in):
    office.apply(user(), case(client=None, title=SECRET))
    auditor = sign_in("auditor")
    assert len(exported(auditor)) == 2
    for url in ("/history", "/history/export.csv", f"/history/{office.only(status='skipped')['id']}"):
        assert SECRET not in auditor.visit(url).text
    assert not auditor.visit(f"/search?q={SECRET}").soup.select("table.mail")


@pytest.mark.parametrize(
    ("stage", "reply"),
    [("dot", "554 5.7.1 Refused"), ("dot", "550 5.4.5 Daily sending quota exceeded"), ("rcpt", "550 5.1.1 No user")],
)
def test_a_servers_reply_to_case_mail_shows_only_with_that_mail(office, sign_in, stage, reply):
    open_case(office)
    office.smtp.script(stage, f"{reply} {SECRET}")
    office.apply(*(item("message", f"m{number}") for number in range(5)))
    office.drain()
    outsider, zoe = sign_in(["history", "settings", "task", "events"]), office.get(Person, "zoe").id
    for url in ("/", "/task", "/settings", "/suppressions", f"/people/{zoe}", "/healthz/mail"):
        assert SECRET not in outsider.visit(url).text, url
    assert SECRET in sign_in().visit(f"/history/{office.history(status='failed')[0]['id']}").text


def test_nor_does_a_bounce_of_it(office, sign_in):
    open_case(office)
    office.apply(item("message"))
    office.drain()
    bounce_back(office.only(), f"550 5.1.1 No such user for {SECRET}")
    outsider = sign_in(["history", "settings"])
    for url in ("/suppressions", "/history/export.csv", f"/history/{office.only()['id']}"):
        assert SECRET not in outsider.visit(url).text, url
    assert SECRET not in Caller(office, "auditor").get("/notifications").text


def test_a_link_or_an_invitation_for_a_suppressed_address_is_not_called_queued(office, sign_in):
    open_case(office, client=None, contact_email="reject@example.org")
    office.apply(item("message"))
    office.drain()
    admin = sign_in()
    link = admin.submit(page_of(office, admin), button="Email the client a link")
    invited = admin.submit("/users/new", {"name": "Rey", "email": "reject@example.org"})
    db.session.rollback()
    again = admin.submit(invited.soup.find("a", string="Rey")["href"], button="Send an invitation")
    for page in (link, invited, again):
        said = " ".join(notice.text for notice in page.soup.select("[role=status].notice"))
        assert ("suppression list" in said, "queued" in said) == (True, False)


def test_a_closed_case_asks_the_client_for_nothing(office, visitor):
    open_case(office)
    office.apply(item("task", client_action=True), edit("case", "permit", status="cancelled"))
    office.drain()
    assert "We need this from you" not in visitor.get(client_path(inbox(office, "zoe")[0])).text
