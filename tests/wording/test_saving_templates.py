import pytest

from tests.support.browser import sqlite_only
from tests.support.records import notices_to
from tests.support.web import audited
from tests.support.wording import NOTICE, saved
from webapp import settings
from webapp.editor import template_slots, template_versions
from webapp.editor.template_checks import Source


def save(client, body, page=NOTICE, **fields):
    return client.submit(page, {"body": body, **fields}, button="Save")


def marked(client):
    return [badge.parent.a["href"] for badge in client.visit("/templates").soup.select(".languages .badge")]


def test_the_edited_text_is_sent_and_the_attempt_leads_to_its_version(office, admin, sign_in):
    office.apply(*notices_to("zoe"))
    save(admin, "Dear {{ name }}: {{ text }}", subject="News: {{ subject }}")
    office.drain()
    [mail], entry = office.smtp.to("zoe@example.org"), office.only(kind="notice")
    assert "Dear Zoe: Use the gate." in mail.text
    assert (entry["subject"], entry["attempts"][0]["template"]) == ("News: Parking", "notice/en/1")
    link = admin.visit(f"/history/{entry['id']}").soup.find("a", string="notice/en/1")
    assert "Saved by Ada" in admin.visit(link["href"]).visible_text
    for_auditor = sign_in("auditor").visit(f"/history/{entry['id']}")
    assert "notice/en/1" in for_auditor.visible_text
    assert not for_auditor.soup.find("a", string="notice/en/1")
    assert audited("template saved") == ["notice/en/1"]
    assert marked(admin) == [NOTICE]


def test_the_same_text_makes_no_second_version(admin):
    opened = admin.visit(NOTICE)
    save(admin, "One\nTwo", opened)
    assert "no version was made" in save(admin, "One\r\nTwo\r\n\r\n", opened).visible_text
    assert saved()[1] == 1


def test_a_version_shows_its_change_and_reverting_makes_a_new_one(admin):
    save(admin, "First")
    save(admin, "<b>Second</b>")
    changes = admin.visit(f"{NOTICE}/2").soup.select("#changes :is(del, ins)")
    assert [line.text for line in changes] == ["Removed: First", "Added: <b>Second</b>"]
    admin.submit(f"{NOTICE}/1", button="Revert to this text")
    assert saved() == (("{{ subject }}", "First\n"), 3)
    admin.submit(f"{NOTICE}/0", button="Revert to this text")
    assert saved() == (("{{ subject }}", "{{ text }}\n"), 4)
    assert marked(admin) == []
    assert len(admin.visit(f"{NOTICE}/versions").soup.select("tbody tr")) == 5
    assert audited("template reverted")[1] == "notice/en/4, with the text of version 0"


def test_the_second_of_two_editors_is_shown_the_other_text_before_replacing_it(admin, sign_in):
    other = sign_in(["templates"])
    opened = other.visit(NOTICE)
    save(admin, "Ada's")
    refused = save(other, "Mine", other.submit(opened, {"body": "Mine"}, button="Preview"))
    assert f"{admin.user.actor.name} saved version 1" in refused.visible_text
    assert refused.soup.select_one("del").text == "Removed: Ada's"
    assert saved() == (("{{ subject }}", "Ada's\n"), 1)
    other.submit(refused, button="Save")
    assert saved() == (("{{ subject }}", "Mine\n"), 2)


def test_a_revert_does_not_replace_a_version_that_was_not_seen(admin):
    save(admin, "First")
    opened = admin.visit(f"{NOTICE}/0")
    save(admin, "Second")
    assert "nothing was saved" in admin.submit(opened, button="Revert to this text").visible_text
    assert saved()[1] == 2


def test_of_two_saves_in_one_moment_one_is_refused(admin, monkeypatch):
    before = saved()
    save(admin, "First")
    monkeypatch.setattr(template_versions, "in_force", lambda _slot: before)
    with pytest.raises(template_versions.Overtaken):
        template_versions.save(template_slots.find("notice", "en"), Source("Hi", "Late\n"), 0, "Bo", settings.site())


LOOP = "{% for a in [1,2,3,4,5,6,7,8,9] %}"
BROKEN = {
    "unknown variable": ("Hello\n\n{{ nmae }}", "Line 3 of the body: There is no variable “nmae”"),
    "unfinished": ("Hello\n{% if name %}", "of the body: A {% if %} is not closed"),
    "only when empty": ("Hello\n{{ name[0] }}", "Line 2 of the body: There is no field “0”. This happens when"),
    "empty": ("  ", "The body is empty"),
    "internals": ("{{ name.__class__ }}", "There is no field"),
    "call": ("{{ name.upper() }}", "not allowed"),
    "include": ("{% include 'base.html' %}", "not allowed"),
    "growth": ("{{ 'a' * 9999999999 }}", "not allowed"),
    "loops": (LOOP * 12 + "{% endfor %}" * 12, "Loops go round"),
    "nesting": ("{{ " + "(" * 3000 + "1" + ")" * 3000 + " }}", "too complex"),
    "length": ("a" * 20_001, "longer than 20,000"),
}


@sqlite_only
@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_or_hostile_template_is_refused_and_kept_in_the_form(admin, case):
    body, message = BROKEN[case]
    page = save(admin, body)
    assert message in page.errors["body"]
    assert page.soup.textarea.text.strip() == body.strip()
    assert saved()[1] == 0


@sqlite_only
def test_a_fault_in_the_subject_or_in_a_rare_branch_is_found(admin):
    assert "Line 1 of the subject" in save(admin, "Hi", subject="{{ nope }}").errors["subject"]
    page = save(admin, "Hi\n{% if reinstated %}{{ title + 1 }}{% endif %}", "/templates/event.changed/en")
    assert "Line 2" in page.errors["body"]


@sqlite_only
@pytest.mark.parametrize("name", ["user.invitation", "user.password_reset", "case.link.client"])
def test_a_mail_that_is_about_a_link_must_keep_it(admin, name):
    url = f"/templates/{name}/en"
    for body in ("Hi", "{# {{ link }} #}Hi", "{{ link | upper }}", "{{ link }}x", "{% if name %}{{ link }}{% endif %}"):
        assert "without its link" in save(admin, body, url).errors["body"]
    assert "Saved as version 1" in save(admin, "[Go]({{ link }})", url).visible_text


@sqlite_only
@pytest.mark.parametrize("body", ["[Go](https://example.net/?to={{ link }})", "https://example.net/{{ link }}"])
def test_a_personal_link_cannot_be_put_inside_another_address(admin, body):
    page = save(admin, "({{ link }})\n\n" + body, "/templates/user.password_reset/en")
    assert "stand by itself" in page.errors["body"]
