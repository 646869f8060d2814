import pytest

from tests.support.browser import sqlite_only
from tests.support.cases import case, item, open_case
from tests.support.records import booking, edit, person, user
from tests.support.wording import NOTICE, framed, saved
from webapp.db import db
from webapp.editor.template_samples import PERSONAL_LINK
from webapp.outbox.models import Notification
from webapp.web.wording.views import TEST_SENDS


def preview(client, name, record, **fields):
    return client.submit(f"/templates/{name}/en", {"record": record, **fields}, button="Preview")


def offered(client, name):
    return [option["value"] for option in client.visit(f"/templates/{name}/en").soup.select("#record option")][1:]


def test_a_real_record_is_shown_until_it_is_no_longer_valid(office, admin):
    office.apply(*booking(title="<i>Pottery</i>"))
    office.drain()
    [record] = offered(admin, "registration.confirmed")
    page = preview(admin, "registration.confirmed", record, body="Come to {{ title }}, {{ name }}")
    assert "Come to &lt;i&gt;Pottery&lt;/i&gt;, Zoe" in framed(page)
    assert "Come to <i>Pottery</i>, Zoe" in page.soup.select_one("#shown pre").text
    assert page.soup.iframe["sandbox"] in ("", [])
    assert saved("registration.confirmed")[1] == 0
    office.apply(edit("event", "workshop", cancelled=True))
    page = preview(admin, "registration.confirmed", record)
    assert "would not be sent today" in page.visible_text
    assert "First aid for beginners" in framed(page)


def test_personal_links_are_stand_ins(office, admin):
    office.apply(*booking(), user(), case())
    for name, variable in (("case.created.client", "link"), ("event.reminder", "preferences_link")):
        page = preview(admin, name, offered(admin, name)[0], body=f"{{{{ name }}}} {{{{ {variable} }}}}")
        assert f"Zoe {PERSONAL_LINK}" in framed(page)
        assert "postbook.example.org" not in framed(page)


@pytest.mark.parametrize(
    ("permission", "open_to_it"),
    [
        ("templates", set()),
        ("events", {"registration.confirmed"}),
        ("history", {"registration.confirmed"}),
        ("cases", {"case.created.client", "case.created.staff"}),
    ],
)
def test_real_records_need_their_permission(office, admin, sign_in, permission, open_to_it):
    office.apply(*booking(title="Secret"), user(), case(title="Secret"))
    client = sign_in(["templates", permission])
    for name in ("registration.confirmed", "case.created.client", "case.created.staff"):
        [record] = offered(admin, name)
        assert bool(offered(client, name)) == (name in open_to_it)
        live = client.send(f"/templates/{name}/en/preview", {"record": record, "subject": "Hi", "body": "{{ title }}"})
        for page in (live, preview(client, name, record)):
            assert ("Secret" in page.text) == (name in open_to_it)


@sqlite_only
def test_a_staff_mail_cannot_be_read_through_the_clients_template(office, admin):
    office.apply(person(), user(), case())
    for record in (*offered(admin, "case.created.staff"), "9" * 30, "²"):
        assert "Work permit" not in framed(preview(admin, "case.created.client", record))


def test_a_look_at_a_digest_changes_nothing(office, admin):
    open_case(office)
    office.apply(user(digest=True))
    office.apply(item("message", author="client"))
    [record] = offered(admin, "case.digest")
    assert "Checked." in framed(preview(admin, "case.digest", record))
    db.session.get(Notification, int(record)).claim = 7  # As while a worker holds it.
    db.session.commit()
    office.apply(user("tom"), edit("case", "permit", staff=["tom"]), notify=False)
    before = office.history()
    assert "would not be sent today" in preview(admin, "case.digest", record).visible_text
    assert office.history() == before


def test_a_test_send_carries_the_unsaved_text_to_the_user_alone(office, admin):
    fields = {"subject": "Hi {{ name }}", "body": "Unsaved [link]({{ link }})"}
    page = admin.submit("/templates/user.invitation/de", fields, button="Send me a test")
    assert page.soup.textarea.text.strip() == fields["body"]
    office.drain()
    [mail], entry = office.smtp.to("ada@example.org"), office.only()
    assert f"Unsaved link: {PERSONAL_LINK}" in mail.text
    assert (entry["status"], entry["subject"]) == ("sent", "[Test] Hi Zoë Martin")
    assert "user.invitation/de/unsaved" in admin.visit(f"/history/{entry['id']}").visible_text
    assert saved("user.invitation", "de")[1] == 0


@sqlite_only
def test_a_broken_template_or_one_test_too_many_sends_nothing(office, admin):
    assert "Line 1" in admin.submit(NOTICE, {"body": "{{ nope }}"}, button="Send me a test").errors["body"]
    for _ in range(TEST_SENDS.most):
        TEST_SENDS.take(str(admin.user.id))
    page = admin.submit(NOTICE, {"body": "Kept"}, button="Send me a test")
    assert "Too many" in page.visible_text
    assert page.soup.textarea.text.strip() == "Kept"
    assert office.history() == []
