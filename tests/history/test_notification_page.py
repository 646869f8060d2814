from tests.operations.reports import bounce_back
from tests.support.history import fail_unconfirmed, verdict
from tests.support.outbox import outcomes
from tests.support.records import booking, notices_to
from tests.support.why import asking
from webapp.db import db
from webapp.outbox import suppressions


def page_of(office, client, **wanted):
    return client.visit(f"/history/{office.only(**wanted)['id']}")


def test_the_outcome_is_said_in_words(office, sign_in):
    office.apply(*booking(reminders=["2h"]), *notices_to("reject", "tempfail", "drop", "dropalways"))
    fail_unconfirmed(office)
    client = sign_in()
    asking()
    for wanted, words in [
        ({"kind": "registration.confirmed"}, "Sent: the mail server accepted it on 1 Apr 2027 at 08:00 UTC"),
        ({"kind": "registration.confirmed"}, "not that it reached the inbox or was read"),
        ({"kind": "event.reminder"}, "Planned: it is due on 3 May 2027 at 12:00 UTC"),
        ({"to": "reject@example.org"}, "Failed: unknown mailbox"),
        ({"to": "tempfail@example.org"}, "The next attempt is due on 1 Apr 2027 at 08:41 UTC"),
        ({"to": "drop@example.org"}, "two copies may have arrived"),
        ({"to": "dropalways@example.org"}, "It may have arrived, and is not tried again"),
    ]:
        assert words in verdict(page_of(office, client, **wanted))
    attempts = page_of(office, client, to="tempfail@example.org").soup.select(".attempt")
    assert ["451" in attempt.pre.text for attempt in attempts] == [True, True]
    assert "Template notice/en/0" in attempts[0].text


def test_waiting_mail_says_why(office, sign_in):
    office.settings(mailer_on=False)
    office.apply(*notices_to("zoe"))
    assert "Stuck: the mailer is switched off" in verdict(page_of(office, sign_in()))


def test_mail_that_the_check_would_stop_is_not_promised(office, sign_in):
    office.apply(*booking(reminders=["2h"]))
    suppressions.block("zoe@example.org", suppressions.Scope.SUPPRESSED, "No such user")
    db.session.commit()
    client = sign_in()
    said = verdict(page_of(office, client, kind="event.reminder"))
    assert said.startswith("Will not be sent: the address is on the suppression list")
    assert "suppression list" in client.visit("/search?q=zoe").soup.select_one(".person .notice").text


def test_a_bcc_copy_has_an_outcome_of_its_own(office, sign_in):
    office.settings(bcc_emails=["tempfail@example.org"])
    office.apply(*notices_to("zoe"))
    office.drain()
    client = sign_in()
    copy = page_of(office, client).soup.find("a", string="tempfail@example.org")
    asking()
    assert verdict(client.visit(copy["href"])).startswith("Retrying: ")


def test_a_later_bounce_is_said_first_and_can_be_listed(office, sign_in):
    office.apply(*notices_to("zoe", "amir"))
    office.drain()
    bounce_back(office.only(to="zoe@example.org"))
    client = sign_in()
    assert verdict(page_of(office, client, to="zoe@example.org")).startswith("Bounced: mailbox full (552")
    assert [badge.text for badge in client.visit("/search?q=zoe").soup.select(".person .badge")] == ["Bounced"]
    assert client.visit("/history?status=bounced").soup.select_one("#count").text == "1 mail"


def test_the_download_is_what_the_server_accepted(office, sign_in):
    office.apply(*notices_to("zoe"))
    office.drain()
    client = sign_in()
    page = page_of(office, client)
    assert client.get(page.soup.find("a", string="Download .eml")["href"]).data == office.smtp.received[0].data
    body = client.get(page.soup.select_one("iframe[sandbox='']")["src"])
    assert "Use the gate." in body.text
    assert body.headers["Content-Security-Policy"].startswith("sandbox; default-src 'none'")


def test_a_removed_link_is_owned_up_to(office, sign_in):
    office.apply(*booking(reminders=["2h"]))
    office.move_to("2027-05-03T12:01Z")
    office.drain()
    assert "A personal link was removed" in page_of(office, sign_in(), kind="event.reminder").visible_text


def test_a_double_click_retries_once(office, sign_in):
    office.apply(*notices_to("tempfail"))
    office.drain()
    client = sign_in()
    page = page_of(office, client)
    for _ in range(2):
        client.submit(page, button="Retry")
        office.drain()
    assert outcomes(office.only()) == ["failed", "failed"]
    assert office.only()["attempts"][1]["trigger"] == client.user.actor.name


def test_a_double_click_resends_once_and_both_pages_link(office, sign_in):
    office.apply(*notices_to("zoe"))
    office.drain()
    client, first = sign_in(), office.only()["id"]
    page = page_of(office, client)
    client.submit(page, button="Resend")
    office.wait(minutes=1)
    again = client.submit(page, button="Resend")
    office.drain()
    assert len(office.smtp.received) == 2
    assert f"Resend of notification {first}" in again.visible_text
    assert f"Resent as notification {office.history()[1]['id']} Sent" in verdict(client.visit(f"/history/{first}"))


def test_cancel_stops_pending_mail_and_is_refused_once_it_has_gone(office, sign_in):
    office.apply(*notices_to("zoe", "amir"))
    client = sign_in()
    stale = page_of(office, client, to="amir@example.org")
    cancelled = client.submit(page_of(office, client, to="zoe@example.org"), button="Cancel this mail")
    assert "Not sent: cancelled by" in verdict(cancelled)
    office.drain()
    assert "cannot be cancelled" in client.submit(stale, button="Cancel this mail").visible_text
    assert [mail.recipients for mail in office.smtp.received] == [["amir@example.org"]]
