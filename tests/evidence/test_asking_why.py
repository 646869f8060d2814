import json
from zipfile import ZipFile

import pytest

from tests.support.browser import check_page, log_in, sqlite_only
from tests.support.cases import case, item
from tests.support.programs import postbook
from tests.support.records import event, person, registration, user
from tests.support.why import of_event
from webapp.cases.models import Case
from webapp.events.models import Event
from webapp.people.models import Person
from webapp.web.evidence import places

HEADLINE = "Not sent: Zoë is on the waiting list"


@pytest.fixture(autouse=True)
def waiting(office):
    office.apply(person(name="Zoë"), event(), registration(status="waiting"), user(), case(), item("activity"))
    office.drain()


def test_the_page_and_the_command_give_one_answer(office, sign_in):
    answer, asked = of_event(office), ("explain", "--person", "ZOE@example.org", "--event", "workshop")
    assert json.loads(postbook(office.env, *asked, "--json").stdout) == answer.as_data()
    assert postbook(office.env, *asked).stdout.splitlines()[0] == HEADLINE
    client = sign_in()
    page = client.visit(f"/why?event={office.get(Event, 'workshop').id}&person={office.get(Person, 'zoe').id}")
    assert page.soup.select_one(".answer h2").text == HEADLINE
    links = {link["href"] for link in page.soup.select(".answer a, .why a")}
    assert len(links) == 8
    assert {client.get(link).status_code for link in links} == {200}


def test_the_command_explains_a_case_a_mail_and_retention(office):
    for asked, headline in (
        (["--case", "permit"], "Not sent: it is not visible to the client"),
        (["--notification", office.history()[0]["id"]], "Sent: the mail server accepted it"),
        (["--retention"], "Not purged: retention is 0 days"),
    ):
        assert postbook(office.env, "explain", *asked).stdout.startswith(headline)


@sqlite_only
def test_the_command_refuses_what_it_cannot_find(office):
    office.apply(person("twin", email="zoe@example.org"))
    for asked, words in (
        (["--person", "zoe"], "give --person with --event"),
        (["--case", "none"], "no case with the ref 'none'"),
        (["--notification", 999_999], "no notification 999999"),
        (["--person", "zoe@example.org", "--event", "workshop"], "several people"),
    ):
        result = postbook(office.env, "explain", *asked)
        assert (result.exit_code > 0, words in result.stderr) == (True, True)


@sqlite_only
def test_every_place_is_a_page(office):
    assert {endpoint for _, endpoint, _ in places.PLACES.values()} <= office.app.view_functions.keys()


def test_an_auditor_is_offered_no_case_and_no_form(office, sign_in):
    client = sign_in("auditor")
    choice = client.visit(f"/why?person={office.get(Person, 'zoe').id}")
    assert "Work permit" not in choice.visible_text
    page = client.visit(choice.soup.select_one("main td a")["href"])
    assert (HEADLINE in page.visible_text, page.soup.select(".answer a")) == (True, [])


@sqlite_only
@pytest.mark.parametrize("width", [360, 1280])
def test_from_a_name_to_the_answer_and_the_evidence(office, page, width, tmp_path):
    page.set_viewport_size({"width": width, "height": 800})
    log_in(page)
    page.goto("/why")
    page.get_by_label("Name, address or reference").fill("zoë")
    page.keyboard.press("Enter")
    for name in ("Zoë", "Spring workshop"):
        (link := page.get_by_role("link", name=name, exact=True)).wait_for()
        check_page(page)
        link.click()
    page.get_by_role("heading", name=HEADLINE).wait_for()
    check_page(page)
    case_id = office.get(Case, "permit").id
    for path in (f"/why/cases/{case_id}", "/why/retention", f"/evidence?about=case:{case_id}"):
        page.goto(path)
        check_page(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the bundle").click()
    with ZipFile(download.value.path()) as archive:
        archive.extractall(tmp_path)
    page.goto((tmp_path / "report.html").as_uri())
    check_page(page)
