import pytest
from sqlalchemy import select, text

from tests.support.browser import sqlite_only
from tests.support.records import crowd, edit, event, person, registration, user
from webapp.cli.context import connected
from webapp.config import Config
from webapp.db import db, schema
from webapp.errors import UserError
from webapp.events.models import Event
from webapp.people.models import Person
from webapp.web import paging

IN_ORDER = ["adam", "Åsa", "Émile", "Łukasz", "Ørjan", "Zed"]


def names(page, selector="tbody td:first-child > a"):
    return [found.text.strip() for found in page.soup.select(selector) if found.text.strip() in IN_ORDER]


def test_lists_and_pickers_are_alphabetical(office, sign_in):
    office.apply(event(reminders=[]))
    for number, name in enumerate(sorted(IN_ORDER)):
        ref, venue = f"n{number}", {"type": "venue", "ref": f"v{number}", "name": name}
        office.apply(
            person(ref, name="x"), edit("person", ref, name=name), registration(ref), user(ref, name=name), venue
        )
    client = sign_in()
    for url in ("/people", "/people?q=example", "/users", "/venues", f"/events/{office.get(Event, 'workshop').id}"):
        assert names(client.visit(url), "table:has(th:-soup-contains(Person, User, Venue, Name)) td > a") == IN_ORDER, (
            url
        )
    assert names(client.visit("/events/new"), "#venue option") == IN_ORDER
    assert names(client.visit("/cases/new"), "label:has([name=staff])") == IN_ORDER


def test_the_order_holds_from_page_to_page_and_for_people_who_came_in_bulk(office, sign_in):
    expected = [f"{name} {number:02}" for name in IN_ORDER for number in range(20)]
    office.apply(*(person(ref, name=name) for ref, name in zip(crowd(120), sorted(expected), strict=True)))
    office.apply(*({"type": "venue", "ref": name, "name": name} for name in sorted(expected)))
    client = sign_in()
    for url in ("/people", "/venues"):
        pages = [client.visit(url)]
        while link := pages[-1].soup.select_one("[rel=next]"):
            pages.append(client.visit(link["href"]))
        assert [one.text for page in pages for one in page.soup.select("tbody td:first-child > a")] == expected
        assert client.visit(pages[2].soup.select_one("[rel=prev]")["href"]).soup.tbody == pages[1].soup.tbody
        assert len(pages[0].soup.select("tbody tr")) == paging.PER_PAGE


@sqlite_only
def test_the_list_of_people_is_read_from_an_index(office):
    plan = db.session.execute(text("EXPLAIN QUERY PLAN SELECT * FROM people ORDER BY sort_name, id LIMIT 51")).all()
    assert [row[-1] for row in plan] == ["SCAN people USING INDEX ix_people_sort_name"]


def test_people_from_the_first_release_are_put_in_order(tmp_path):
    with connected(Config.from_env({"POSTBOOK_HOME": str(tmp_path)})):
        schema.migrate(db.session.connection(), "0001")
        insert = text("INSERT INTO people (ref, name, active, verified) VALUES (:name, :name, true, true)")
        db.session.execute(insert, [{"name": name} for name in sorted(IN_ORDER)])
        db.session.commit()
        schema.upgrade()
        assert db.session.scalars(select(Person.name).order_by(Person.sort_name)).all() == IN_ORDER


def test_a_picker_says_how_many_it_leaves_out(office, sign_in):
    office.apply(*(person(ref, name="Ann Lee") for ref in crowd(12)), person("plain", name="Lee"))
    for wanted, first, number in (("Ann Lee", "Ann Lee", 12), ("Lee", "Lee", 13)):
        page = sign_in().submit("/cases/new", {"find": wanted}, "Find")
        assert f"Only 10 of {number} matches are shown" in page.visible_text
        assert page.soup.select_one("label:has([name=client])").text.strip().startswith(first)


def test_one_minute_is_singular(office, sign_in):
    with office.worker():
        (client := sign_in()).submit("/task", {"interval": "1"})
        assert "1 minutes" not in client.visit("/task").visible_text
    assert "task interval changed 1 minute " in client.visit("/audit").visible_text.lower() + " "


@pytest.mark.parametrize(
    ("name", "typed", "message"),
    [
        ("event_retry_minutes", "", "Is required."),
        ("event_retry_minutes", "10, soon", "Must be a whole number (got 'soon')."),
        ("event_attempts", "", "Type a whole number."),
        ("event_attempts", "51", "Must be at most 50 (got 51)."),
        ("all_day_time", "", "Type a time of day, such as 09:00."),
        ("profile", "gone", "This is no longer on offer. Choose again."),
    ],
)
def test_a_form_says_what_it_needs(sign_in, name, typed, message):
    assert sign_in().submit("/settings", {name: typed}).errors == {name: message}


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"type": "settings", "case_closed_statuses": []}, "case_closed_statuses: is required"),
        ({"type": "settings", "bcc_emails": "a@example.org"}, "bcc_emails: must be a list (got 'a@example.org')"),
        ({"type": "settings", "colour": "red"}, "colour: 'red' is not a colour; write one such as #1d5c8f"),
        (person(active=None), "active: must be true or false (got null)"),
        (person(email="zoe"), "email: 'zoe' is not an email address; write one such as name@example.org"),
        (event(reminders=crowd(51)), "reminders: may list at most 50 values"),
    ],
)
def test_so_does_a_record(office, record, message):
    with pytest.raises(UserError) as refusal:
        office.apply(record)
    assert str(refusal.value) == message


@sqlite_only
def test_werkzeug_does_not_word_an_error_page(sign_in):
    client = sign_in()
    missing_field = client.send("/suppressions/undo")
    bad_range = client.get("/static/forms.js", headers={"Range": "bytes=9999999-"})
    for page in (missing_field, bad_range):
        assert page.soup.select_one("main h1 + p").text == "The request is incomplete or malformed."
