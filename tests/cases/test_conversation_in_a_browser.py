from tests.support.browser import check_page, log_in, sqlite_only, watch
from tests.support.cases import client_path, inbox, open_case
from tests.support.web import add_user
from webapp.cases.models import Case


@sqlite_only
def test_from_a_staff_message_to_the_clients_reply(office, page, chromium, live_site):
    add_user("staff", ref="sam", email="sam@example.org")
    open_case(office, staff=["sam"])
    log_in(page, "sam@example.org")
    page.goto("/cases")
    page.get_by_role("link", name="Work permit").click()
    assert "zoe@example.org" in page.locator(".told").inner_text()
    page.get_by_label("Message to the client").fill("Can you come in this week?")
    page.get_by_role("button", name="Send message").click()
    page.get_by_text("1 mail is queued").wait_for()
    office.drain()
    (to_client,) = inbox(office, "zoe")
    assert "Can you come in this week?" in to_client.text

    with chromium.new_context(viewport={"width": 360, "height": 700}) as phone:
        theirs = watch(phone.new_page())
        theirs.goto(live_site + client_path(to_client))
        theirs.get_by_label("Message").fill("Is Friday all right?")
        theirs.get_by_label("Document").set_input_files({"name": "id.txt", "mimeType": "text/plain", "buffer": b"Zoe"})
        theirs.get_by_role("button", name="Send").click()
        theirs.get_by_text("We have it").wait_for()
        check_page(theirs)

    office.drain()
    assert sorted("Is Friday all right?" in mail.text for mail in inbox(office, "sam")) == [False, True]
    page.reload()
    assert page.locator(".timeline .badge", has_text="Sent").count() == 3
    check_page(page)


@sqlite_only
def test_the_forms_follow_the_choices_and_label_their_fields(office, page):
    add_user("staff", email="sam@example.org")
    open_case(office)
    log_in(page, "sam@example.org")
    page.goto("/cases/new")
    page.get_by_label("Ines").check()
    page.locator(".told", has_text="Ines (ines@example.org) will be emailed.").wait_for()
    assert office.history() == []
    page.goto(f"/cases/{office.get(Case, 'permit').id}?add=document")
    assert page.get_by_label("File", exact=True).get_attribute("type") == "file"
