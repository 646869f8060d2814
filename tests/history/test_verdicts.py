"""A mail and its resends are one matter, and every way of looking at it gives the same answer."""

from io import BytesIO
from zipfile import ZipFile

import pytest

from tests.operations.reports import bounce, bounce_back, complaint
from tests.support.api import Caller
from tests.support.cases import item, open_case
from tests.support.history import exported, fail_unconfirmed, listed, verdict
from tests.support.outbox import act, at_once, copies
from tests.support.programs import postbook
from tests.support.records import booking, crowd, edit, notice, notices_to, person
from webapp.accounts.permissions import COMMAND_LINE
from webapp.cases.models import Case
from webapp.db import db
from webapp.errors import UserError
from webapp.events.models import Event
from webapp.history import bulk, export, filters, lookup
from webapp.inbound import bounces
from webapp.outbox import actions, suppressions
from webapp.people.models import Person

REFUSED, UNKNOWN = "554 5.7.1 Looks like spam", "550 5.1.1 No such user"


def refuse(office, times=1, reply=REFUSED):
    """The next mails fail for good."""
    office.smtp.script("dot" if reply == REFUSED else "rcpt", reply, times=times)
    office.drain()


def failed_notice(office, reply=REFUSED):
    office.apply(*notices_to("zoe"))
    refuse(office, reply=reply)
    return office.only()["id"]


def verdicts(office):
    return [(entry["verdict"], entry["needs_attention"]) for entry in office.history()]


def retry_all(office, client):
    """Gives the page that states the count."""
    page = client.submit("/history", button="Retry all that failed…")
    client.submit(page)
    office.drain()
    return page


def needs(client):
    return client.visit("/").soup.select_one("#needs").text


def test_a_bounce_shows_everywhere(office, sign_in):
    open_case(office)
    office.apply(item("message"))
    office.drain()
    bounce_back(mail := office.only())
    client, case_id, zoe = sign_in(), office.get(Case, "permit").id, office.get(Person, "zoe").id

    for url in (f"/cases/{case_id}", "/history", f"/history/{mail['id']}", f"/people/{zoe}", f"/why/cases/{case_id}"):
        badges = {badge.text: badge["class"] for badge in client.visit(url).soup.select(".badge")}
        assert "bad" in badges["Bounced"], url
        assert "Sent" not in badges, url
    [row] = exported(client)
    assert (row["status"], row["verdict"], row["needs_attention"]) == ("sent", "bounced", "yes")
    assert "Mailbox full" in row["came_back"]
    [entry] = Caller(office).listed(verdict="bounced")
    assert [(one["type"], one["source"]) for one in entry["delivery_events"]] == [("bounced", "report")]
    assert "sent (bounced)" in postbook(office.env, "history").stdout
    with ZipFile(BytesIO(client.send(f"/evidence?about=case:{case_id}").data)) as bundle:
        assert "1: 1 bounced" in bundle.read("report.html").decode()
    today = client.visit("/").soup.select_one(".stats a")
    assert (today.strong.text, listed(client.visit(today["href"]))) == ("0", [])


def test_each_verdict_can_be_listed(office, sign_in):
    office.apply(*notices_to("zoe", "amir", "noor", "spam", "tempfail", "dropalways"))
    office.apply(person("ben", email=None), notice("ben"), person("owen", active=False), notice("owen"))
    fail_unconfirmed(office)
    bounce_back(office.only(to="amir@example.org"))
    bounces.accept(complaint(office.only(to="noor@example.org")["message_id"], to="noor@example.org"))
    client, history = sign_in(), office.history()
    expected = ["accepted", "bounced", "complained", "failed", "pending", "unconfirmed", "skipped", "cancelled"]
    assert [entry["verdict"] for entry in history] == expected
    for entry in history:
        assert listed(client.visit(f"/history?verdict={entry['verdict']}")) == [entry["id"]]
    assert listed(client.visit("/history?status=open")) == [history[n]["id"] for n in (5, 3, 1)]


def test_a_mail_whose_two_resends_failed_is_retried_once(office, sign_in):
    first = failed_notice(office)
    for seen in (0, 1):
        act(actions.resend, first, seen)
        refuse(office)
    assert verdicts(office) == [("failed", False), ("failed", False), ("failed", True)]
    client = sign_in()
    assert "1 mail failed" in needs(client)
    assert "Retry 1 mail?" in retry_all(office, client).visible_text
    assert copies(office.smtp) == {"zoe": 1}
    assert verdicts(office) == [("accepted", False)] * 3


def test_an_accepted_resend_settles_the_original_also_for_a_stale_tab(office, sign_in):
    first, client = failed_notice(office), sign_in()
    stale = client.visit(f"/history/{first}")
    act(actions.resend, first)
    assert verdicts(office) == [("pending", False)] * 2
    assert "could deliver it twice" in client.submit(stale, button="Retry").visible_text
    office.drain()
    page = client.submit(stale, button="Retry")
    assert "This is settled" in page.visible_text
    assert "settled by notification" in verdict(page)
    assert "Retry" not in [button.text for button in page.soup.select(".verdict button")]
    assert Caller(office).post(f"/notifications/{first}/retry").status_code == 409
    office.drain()
    assert copies(office.smtp) == {"zoe": 1}


def test_a_stale_tab_does_not_resend_what_a_retry_has_delivered(office, sign_in):
    first, client = failed_notice(office), sign_in()
    stale = client.visit(f"/history/{first}")
    act(actions.retry, first)
    office.drain()
    assert "since you opened its page" in client.submit(stale, button="Resend").visible_text
    office.drain()
    assert copies(office.smtp) == {"zoe": 1}


def test_a_retry_and_a_resend_at_the_same_moment_deliver_one_copy(office):
    first, todo = failed_notice(office), [actions.retry, actions.resend]

    def one():
        try:
            return act(todo.pop(), first)
        except UserError:
            db.session.rollback()
            return []

    assert sum(map(len, at_once(office, one))) == 1
    office.drain()
    assert copies(office.smtp) == {"zoe": 1}


def test_a_further_copy_that_fails_needs_attention_though_the_first_was_accepted(office):
    office.apply(*notices_to("zoe"))
    office.drain()
    office.wait(minutes=1)
    act(actions.resend, office.only()["id"])
    refuse(office)
    assert verdicts(office) == [("accepted", False), ("failed", True)]


def test_a_resend_that_bounces_opens_the_matter_again(office):
    act(actions.resend, failed_notice(office))
    office.drain()
    bounce_back(office.history()[1])
    assert verdicts(office) == [("failed", False), ("bounced", True)]


def test_a_skipped_resend_leaves_the_matter_open_until_it_is_dismissed(office, sign_in):
    first, client = failed_notice(office, UNKNOWN), sign_in()
    assert "a resend would be skipped" in verdict(client.visit(f"/history/{first}"))
    resend = client.submit(f"/history/{first}", button="Resend")
    office.drain()
    assert verdicts(office) == [("failed", True), ("skipped", False)]
    office.wait(days=90)
    client = sign_in()
    assert "1 mail failed" in needs(client)

    client.submit(resend.request.path, button="Dismiss")
    assert "failed" not in needs(client)
    assert "Dismissed by" in office.history()[0]["notes"][-1]["text"]
    assert Caller(office).post(f"/notifications/{first}/dismiss").json["changed"] is False
    assert (
        "1 mail that somebody has dismissed" in client.submit("/history", button="Retry all that failed…").visible_text
    )

    act(actions.retry, first)
    refuse(office)
    assert "1 mail failed" in needs(client)


def test_dismissing_in_bulk_and_what_cannot_be_dismissed(office, sign_in):
    office.apply(*notices_to("spam1", "spam2", "zoe", "amir"))
    office.drain()
    bounce_back(office.only(to="zoe@example.org"))
    client = sign_in()
    done = client.submit(client.submit("/history?status=open", button="Dismiss all…"), button="Dismiss 3 mails")
    assert "3 mails were dismissed" in done.visible_text
    assert not office.history(needs_attention=True)
    assert Caller(office).post(f"/notifications/{office.only(to='amir@example.org')['id']}/dismiss").status_code == 409


def test_all_mail_that_found_no_mailbox_goes_once_the_domain_is_mended(office, sign_in):
    names = crowd(5)
    for which in ("first", "second"):
        db.session.query(
            suppressions.Suppression
        ).delete()  # Both would fail if they left before either refusal was recorded.
        db.session.commit()
        office.apply(*map(person, names), *(notice(name, f"{which}-{name}") for name in names))
        refuse(office, 5, UNKNOWN)
    assert len(office.history(verdict="failed")) == 10
    assert "Retry 10 mails?" in retry_all(office, sign_in()).visible_text
    assert copies(office.smtp) == dict.fromkeys(names, 2)
    assert not suppressions.find(f"{name}@example.org" for name in names)


def test_a_retry_passes_no_complaint_and_the_count_says_so(office, sign_in):
    office.apply(*notices_to("zoe"))
    office.drain()
    office.apply(notice(ref="second"))
    refuse(office, reply=UNKNOWN)
    bounces.accept(complaint(office.history()[0]["message_id"]))
    page = sign_in().submit("/history", button="Retry all that failed…").visible_text
    assert "Nothing to retry" in page
    assert "1 mail that would be skipped" in page
    with pytest.raises(UserError, match="would be skipped"):
        act(actions.retry, office.history()[1]["id"])
    assert verdicts(office)[1] == ("failed", True)


def test_of_two_failed_reminders_only_the_later_is_retried(office, sign_in):
    office.apply(*booking(reminders=["7d", "24h"]), notify=False)
    for moment in ("2027-04-26T14:00Z", "2027-05-02T14:00Z"):
        office.move_to(moment)
        refuse(office)
    page = retry_all(office, sign_in()).visible_text
    assert "Retry 1 mail?" in page
    assert "1 mail that a later mail has replaced" in page
    assert verdicts(office) == [("failed", False), ("accepted", False)]
    assert copies(office.smtp) == {"zoe": 1}


def test_a_resend_between_the_count_and_its_confirmation_is_not_doubled(office):
    first = failed_notice(office)
    counted = bulk.propose("retry", [], "all", COMMAND_LINE)
    act(actions.resend, first)
    assert bulk.confirm(counted.token, COMMAND_LINE).changed == 0
    office.drain()
    assert copies(office.smtp) == {"zoe": 1}


def test_each_attempt_names_its_address_and_search_keeps_the_old_one(office, sign_in):
    office.apply(person(email="reject@example.org"), notice())
    office.drain()
    office.apply(edit("person", "zoe", email="zoe@example.org"))
    act(actions.retry, first := office.only()["id"])
    office.drain()
    client = sign_in()
    assert [one["to"] for one in office.only()["attempts"]] == ["reject@example.org", "zoe@example.org"]
    assert "to reject@example.org" in client.visit(f"/history/{first}").soup.select_one(".attempt").text
    for url in ("/history?to=reject@", "/search?q=reject@example.org"):
        assert listed(client.visit(url)) == [first]
    with ZipFile(BytesIO(client.send(f"/evidence?about=person:{office.get(Person, 'zoe').id}").data)) as bundle:
        assert "to reject@example.org" in bundle.read("report.html").decode()


def test_a_bounce_from_an_earlier_address_does_not_spoil_the_later_acceptance(office):
    office.apply(person(email="drop@example.org"), notice())
    office.drain()
    office.apply(edit("person", "zoe", email="zoe@example.org"))
    office.wait(minutes=11)
    office.drain()
    assert bounces.accept(bounce(office.only()["message_id"], "drop@example.org")).suppressed == "drop@example.org"
    assert verdicts(office) == [("accepted", False)]


def test_why_not_puts_a_missing_address_in_the_past_and_offers_what_was_missed(office, sign_in):
    office.apply(*booking(reminders=["24h"])[1:2], person(email=None), booking()[2])
    client = sign_in()
    url = f"/why/events/{office.get(Event, 'workshop').id}/people/{office.get(Person, 'zoe').id}"
    before = client.visit(url)
    assert "there is no email address" in before.visible_text
    assert not before.soup.select("#missed")

    office.apply(edit("person", "zoe", email="zoe@example.org"))
    page = client.visit(url)
    assert "there was no email address" in page.visible_text
    assert "is no email address" not in page.visible_text
    assert "It is due on 2 May" in page.visible_text
    assert "1 missed mail is queued" in client.submit(page, button="Send what was missed").visible_text
    client.submit(page, button="Send what was missed")
    office.drain()
    assert copies(office.smtp) == {"zoe": 1}
    assert client.visit(url).soup.select_one(".answer h2").text.startswith("Sent")


def test_correcting_an_address_offers_the_missed_mail_that_is_still_true(office, sign_in):
    office.apply(person(email="reject@example.org"), notice(), notice(ref="rewritten", subject="Old"))
    office.drain()
    office.apply(notice(ref="rewritten", subject="New"))
    office.drain()
    client, url = sign_in(), f"/people/{office.get(Person, 'zoe').id}"
    assert not client.visit(url).soup.select("#missed")
    page = client.submit(f"{url}/edit", {"email": "zoe@example.org"})
    assert [label.text.split()[0] for label in page.soup.select("#missed label")] == ["Parking", "New"]
    assert not sign_in("auditor").visit(url).soup.select("#missed")
    client.submit(page, button="Send what was missed")
    office.drain()
    assert sorted(mail.message["Subject"] for mail in office.smtp.received) == ["New", "Parking"]
    assert not client.visit(url).soup.select("#missed")


def test_a_retry_past_a_suppression_survives_greylisting(office):
    act(actions.retry, failed_notice(office, UNKNOWN))
    office.smtp.script("rcpt", "451 4.7.1 Greylisted", times=1)
    office.drain()
    office.wait(hours=1)
    office.drain()
    assert (verdicts(office), suppressions.find(["zoe@example.org"])) == ([("accepted", False)], {})


def test_a_change_is_not_counted_beside_the_confirmation_that_covers_it(office, sign_in):
    office.apply(*booking(reminders=[]))
    refuse(office)
    office.apply(edit("event", "workshop", start="2027-05-04T14:00"))
    refuse(office)
    assert "Retry 1 mail?" in retry_all(office, sign_in()).visible_text
    assert (copies(office.smtp), office.history(needs_attention=True)) == ({"zoe": 1}, [])


def test_a_second_copy_of_a_confirmation_covers_no_change(office, sign_in):
    office.apply(*booking(reminders=[]))
    office.drain()
    act(actions.resend, office.only()["id"])
    refuse(office)
    office.apply(edit("event", "workshop", start="2027-05-04T14:00"))
    refuse(office)
    assert "Retry 2 mails?" in retry_all(office, sign_in()).visible_text
    assert ["Previous time" in mail.text for mail in office.smtp.received].count(True) == 1


def test_a_long_list_of_pending_mail_begins_with_an_old_failure_that_is_being_resent(office):
    first = failed_notice(office)
    act(actions.resend, first)
    office.apply(*notices_to("amir"))
    found = lookup.find(filters.Filter(verdict="pending"), COMMAND_LINE, counting_to=1)
    assert found.more
    assert [mail.id for mail in export.each_notification(*found.conditions)] == [one["id"] for one in office.history()]


def test_the_dashboard_counts_a_failed_mail_and_its_resends_once(office, sign_in):
    first, client = failed_notice(office), sign_in()
    for seen, times, failed in ((0, 1, "1"), (1, 0, "0")):
        act(actions.resend, first, seen)
        refuse(office, times)
        figure = client.visit("/").soup.select(".stats a")[1]
        assert figure.strong.text == str(len(listed(client.visit(figure["href"])))) == failed


def test_a_failed_resend_of_unconfirmed_mail_is_listed_as_in_doubt(office, sign_in):
    office.apply(*notices_to("dropalways"))
    fail_unconfirmed(office)
    [resend] = act(actions.resend, office.only()["id"])
    refuse(office, reply=UNKNOWN)
    assert listed(sign_in().visit("/history?status=unconfirmed")) == [resend]


def test_a_late_bounce_opens_a_matter_that_was_dismissed_in_the_belief_that_it_had_arrived(office):
    office.apply(*notices_to("zoe"))
    office.drain()
    office.wait(minutes=1)
    act(actions.resend, office.only()["id"])
    refuse(office)
    actions.dismiss(office.row(status="failed"), "Ines")
    db.session.commit()
    bounce_back(office.only(status="sent"))
    assert len(office.history(needs_attention=True)) == 1
