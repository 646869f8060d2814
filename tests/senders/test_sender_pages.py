import pytest

from tests.support.cases import open_case
from tests.support.imports import stored
from tests.support.records import edit, event, sender
from tests.support.web import current_values, value_of
from webapp import clock, settings
from webapp.cases.models import Case
from webapp.db import db
from webapp.events.models import Event
from webapp.outbox import pauses
from webapp.outbox.senders import Sender
from webapp.transports.base import Cause, Disposition, Result


def options(page, name):
    return [option.text for option in page.soup.select(f"#{name} option")]


def card(client):
    return " ".join(client.get("/settings").soup.select_one("#server").get_text(" ").split())


def test_a_sender_is_added_and_edited(office, spare, sign_in):
    client = sign_in(["settings"])
    page = client.get(client.visit("/").soup.find("a", string="Senders")["href"])
    assert "A sender lets the mail of an event or a case" in page.visible_text
    assert options(client.get("/senders/new"), "account") == ["default", "spare"]
    typed = {"name": "<b>Courses</b>", "email": "courses@example.org", "account": "spare", "fallback_account": "spare"}
    page = client.submit("/senders/new", typed)
    assert (list(page.errors), value_of(page, "name")) == (["fallback_account"], [typed["name"]])
    link = client.submit(page, {"fallback_account": "default"}).soup.select_one("tbody a")
    assert link.text == typed["name"]
    client.submit(link["href"], {"reply_to": "desk@example.org"})
    assert stored(Sender, "reply_to", "account", "fallback_account") == [("desk@example.org", "spare", "default")]


def test_with_one_account_no_fallback_is_offered(office, sign_in):
    client = sign_in()
    assert not options(client.get("/senders/new"), "fallback_account")
    assert not options(client.get("/settings"), "fallback_account")
    assert list(client.submit("/senders/new", {"email": ""}).errors) == ["email"]
    client.submit("/senders/new", {"email": "courses@example.org"})
    assert stored(Sender, "account", "fallback_account") == [("default", None)]


def test_an_edit_keeps_an_account_that_has_gone(office, spare, sign_in):
    office.apply(sender(account="spare"))
    client, url = sign_in(), f"/senders/{office.get(Sender, 'courses').id}/edit"
    adding = client.get("/senders/new")
    office.set_env(MAIL_ACCOUNT_SPARE=None)
    assert options(client.get(url), "account") == ["default", "spare (no longer set)"]
    client.submit(url, {"name": "Renamed"})
    refused = client.submit(adding, {"email": "new@example.org", "account": "spare"})
    assert "no longer on offer" in refused.errors["account"]
    assert stored(Sender, "name", "account") == [("Renamed", "spare")]


def test_a_stale_tab_keeps_another_users_change_to_the_sender(office, spare, sign_in):
    office.apply(sender())
    client = sign_in()
    tab = client.get(f"/senders/{office.get(Sender, 'courses').id}/edit")
    office.apply(sender(account="spare"))
    client.submit(tab, {"name": "Renamed"})
    assert stored(Sender, "name", "account") == [("Renamed", "spare")]


@pytest.fixture(params=[("event", Event, "workshop"), ("case", Case, "permit")], ids=["event", "case"])
def thing(request, office, sign_in):
    """An event or a case, and a user who may edit it and nothing else."""
    kind, model, ref = request.param
    open_case(office)
    office.apply(event())

    class Thing:
        client, url, new = sign_in([f"{kind}s"]), f"/{kind}s/{office.get(model, ref).id}", f"/{kind}s/new"

        def choose(self, choice):
            office.apply(edit(kind, ref, sender=choice))

        def form(self):
            return self.client.get(f"{self.url}/edit")

        def save(self, page, **fields):
            return self.client.submit(page, fields, "Save")

        def stored(self):
            return [(title, chosen and chosen.ref) for title, chosen in stored(model, "title", "sender")]

    return Thing()


def test_the_choice_is_offered_once_there_is_a_sender(office, thing):
    assert "Sender" not in thing.form().visible_text + thing.client.get(thing.url).visible_text
    office.apply(sender(name="<i>Courses</i>"))
    assert options(thing.form(), "sender") == ["The site's own", "<i>Courses</i> <courses@school.example>"]
    assert list(thing.save(thing.form(), sender="nobody").errors) == ["sender"]
    page = thing.save(thing.form(), sender="courses")
    assert "<i>Courses</i> <courses@school.example>" in page.soup.select_one(".facts").text
    page = thing.save(thing.form(), sender="")
    assert "Sender" not in page.soup.select_one(".facts").text
    assert office.history() == []


def test_a_new_one_can_choose(office, thing):
    office.apply(sender())
    page = thing.client.get(thing.new)
    button = page.soup.select_one("main .actions button").text
    thing.client.submit(page, {"title": "New", "sender": "courses"}, button)
    assert thing.stored()[-1] == ("New", "courses")


@pytest.mark.parametrize("hashes", [{}, {"shown": ""}], ids=["a browser", "a script"])
def test_a_form_that_did_not_show_the_choice_keeps_it(office, thing, hashes):
    tab = thing.form()
    assert "sender" not in current_values(tab.soup.select_one("main form"))
    office.apply(sender())
    thing.choose("courses")
    thing.save(tab, title="Renamed", **hashes)
    assert thing.stored() == [("Renamed", "courses")]


def test_a_stale_tab_keeps_another_choice_or_shows_the_clash(office, thing):
    office.apply(sender(), sender("advice"))
    first, second = thing.form(), thing.form()
    thing.choose("courses")
    thing.save(first, title="Renamed")
    clash = thing.save(second, sender="advice")
    assert "someone has changed this to “Evening courses <courses@school.example>”" in clash.errors["sender"]
    assert thing.stored() == [("Renamed", "courses")]
    thing.save(clash)
    assert thing.stored() == [("Renamed", "advice")]


def test_settings_lists_every_account_but_no_secret(office, spare, sign_in):
    url = f"smtp://key:hunter2@127.0.0.1:{spare.port}?connections=3&limit_per_minute=20&limit_per_day=5000"
    office.set_env(MAIL_ACCOUNT_SPARE=url, SMTP_URL=f"{office.smtp.url}?connections=8")
    office.settings(limit_per_day=70)
    default, other = card(client := sign_in()).split("Account spare")
    assert f"127.0.0.1:{office.smtp.port} Connections Up to 8 Limits 70 a day" in default
    assert f"127.0.0.1:{spare.port} Connections Up to 3 Limits 20 a minute, 5,000 a day" in other
    assert "MAIL_ACCOUNT_<NAME>" in other
    assert "hunter2" not in client.get("/settings").text


def test_a_site_with_only_a_named_account_is_still_asked_for_the_default(office, spare, sign_in):
    client = sign_in()
    assert "Done" in client.get("/").soup.select_one(".steps li").text
    office.set_env(SMTP_URL=None)
    assert "Account default Server None. Set SMTP_URL" in card(client)
    assert "Done" not in client.get("/").soup.select_one(".steps li").text


def test_each_pause_is_ended_by_its_own_button(office, spare, sign_in):
    for name in ("default", "spare"):
        pauses.pause(name, Result(Disposition.ACCOUNT, f"535 No login for {name}", Cause.LOGIN), clock.now())
    pauses.pause_everything("restored", "The database was restored.", clock.now())
    db.session.commit()
    client = sign_in()
    assert "535 No login for spare" in card(client).partition("Account spare")[2]
    for button, left in (("spare", {"*", "default"}), ("sending", {"default"}), ("default", set())):
        client.submit("/settings", button=f"Resume {button}")
        assert pauses.current().keys() == left


def test_the_sites_fallback_is_chosen_beside_the_accounts(office, spare, sign_in):
    client = sign_in()
    assert list(client.submit("/settings", {"fallback_account": "default"}).errors) == ["fallback_account"]
    client.submit("/settings", {"fallback_account": "spare"})
    client.submit("/settings", {"sender_name": "Town"})
    assert settings.current().fallback_account == "spare"
    client.submit("/settings", {"fallback_account": ""})
    assert settings.current().fallback_account is None
