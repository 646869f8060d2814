from io import BytesIO

import pytest

from tests.support.cases import case, inbox, item, open_case
from tests.support.records import edit, person, user
from webapp import settings
from webapp.cases.models import Case


@pytest.fixture
def staff(sign_in):
    return sign_in("staff", ref="sam", name="Sam", email="sam@example.org")


@pytest.fixture
def url(office, staff):
    open_case(office, staff=["ines", "sam"])
    return f"/cases/{office.get(Case, 'permit').id}"


def test_a_new_case_finds_its_client_and_says_who_will_be_emailed(office, staff):
    office.apply(user(), person(), *(person(f"zed{number}") for number in range(30)))
    page = staff.submit("/cases/new", {"title": "Visa", "find": "zed", "staff": ["ines", "sam"]}, "Create case")
    assert (len(page.soup.select("[name=client]")), "Only 10 of 30 matches" in page.text) == (11, True)
    page = staff.submit(page, {"find": "zoe"}, "Find")
    assert "Zoe (zoe@example.org), Ines (ines@example.org) will be emailed." in page.visible_text
    assert office.history() == []
    for _ in range(2):
        assert staff.submit(page, button="Create case").soup.h1.text == "Visa"
    assert sorted(mail["to"] for mail in office.history()) == ["ines@example.org", "zoe@example.org"]


def test_editing_keeps_what_was_not_touched_and_marks_what_is_wrong(office, staff, url):
    office.apply(case(staff=["ines", "sam"], due="2027-06-01"), edit("user", "ines", active=False), notify=False)
    assert "Case updated" not in staff.submit(f"{url}/edit", button="Save").soup.select_one(".timeline li + li").text
    refused = staff.submit(f"{url}/edit", {"title": "Visa", "contact_email": "front"}, "Save")
    assert (list(refused.errors), refused.soup.select_one("#title")["value"]) == (["contact_email"], "Visa")
    page = staff.submit(f"{url}/edit", {"title": "Visa"}, "Save")
    assert [term.text for term in page.soup.select_one(".timeline li").select("dt")] == ["Title"]


def test_the_timeline_shows_each_mail_and_how_it_ended(office, staff, url):
    assert "Zoe (zoe@example.org) will be emailed." in staff.visit(url).visible_text
    office.apply(edit("user", "ines", email="reject@example.org"))
    staff.submit(url, {"status": "waiting"}, "Change status")
    staff.submit(f"{url}?add=activity", {"text": "A private thought"})
    staff.submit(url, {"text": "Quiet word"}, "Save without notifying")
    office.drain()
    quiet, note, status, _ = (" ".join(line.text.split()) for line in staff.visit(url).soup.select(".timeline > li"))
    assert "No mail to the client. It was saved without notifying." in quiet
    assert "No mail to the client. It is not visible to the client." in note
    assert "open → waiting Sent zoe@example.org Failed reject@example.org" in status
    assert "550" in status


def test_a_task_is_added_shown_and_completed(office, staff, url):
    page = staff.submit(f"{url}?add=task", {"title": "Book a visit"})
    page = staff.submit(page, button="Show to the client")
    page = staff.submit(page, button="Mark done")
    assert "Open tasks" not in page.text
    assert [mail["kind"] for mail in office.history()] == ["case.task_added", "case.task_completed"]


def test_a_document_is_uploaded_and_served_only_to_staff(office, staff, url, sign_in):
    too_large = staff.submit(f"{url}?add=document", {"content": (BytesIO(bytes(20 * 2**20 + 1)), "scan.tif")})
    assert "larger than 20 MB" in too_large.errors["file"]
    page = staff.submit(f"{url}?add=document", {"content": (BytesIO(b"%PDF"), "decision.pdf")})
    link = page.soup.find("a", string="decision.pdf")["href"]
    assert staff.get(link).data == b"%PDF"
    assert sign_in("auditor").get(link).status_code == 403


def test_staff_can_mail_the_client_a_link(office, staff, url):
    for _ in range(2):
        staff.submit(url, button="Email the client a link")
    office.drain()
    assert len(inbox(office, "zoe")) == 1


def test_the_lists(office, staff):
    office.apply(person(), user(), case("mine", title="Mine", staff=["sam"], client=None))
    dues = {"Late": "2027-03-31", "Today": "2027-04-01", "Soon": "2027-04-04", "Far": "2027-04-05"}
    office.apply(*(case(title, title=title, due=due) for title, due in dues.items()))
    office.apply(case("shut", title="Shut", due="2027-03-01", status="closed", staff=["sam"]))

    def titles(query):
        return [link.text for link in staff.visit(f"/cases?{query}").soup.select("tbody a")]

    assert titles("") == ["Shut", "Far", "Soon", "Today", "Late", "Mine"]
    assert [titles(f"list={name}") for name in ("mine", "due", "overdue")] == [["Mine"], ["Today", "Soon"], ["Late"]]
    assert [titles("q=SOO"), titles("q=zoe@&list=due"), titles("status=closed")] == [
        ["Soon"],
        ["Today", "Soon"],
        ["Shut"],
    ]


@pytest.mark.parametrize("name", ["all", "overdue"])
def test_paging_misses_nothing(office, staff, name):
    office.apply(person(), user(), *(case(f"c{n}", due=f"2027-03-0{n % 3 + 1}") for n in range(60)), notify=False)
    first = staff.visit(f"/cases?list={name}")
    second = staff.visit(first.soup.select_one("[rel=next]")["href"])
    assert len({link["href"] for page in (first, second) for link in page.soup.select("tbody a")}) == 60


def test_a_long_case_pages_its_timeline(office, staff, url):
    office.apply(*(item("activity", f"a{number}") for number in range(55)))
    older = staff.visit(staff.visit(url).soup.select_one("[rel=next]")["href"])
    assert len(older.soup.select(".timeline > li")) == 6


def test_settings_switch_cells_and_keep_statuses_in_use(office, sign_in, url):
    admin = sign_in()
    page = admin.visit("/settings/cases")
    cells = [box["value"] for box in page.soup.select("[name=mail_on]")]
    assert (
        "cannot be removed"
        in admin.submit(page, {"case_outstanding_statuses": "new"}).errors["case_outstanding_statuses"]
    )
    for typed in ({"mail_on": cells[1:]}, {"case_closed_statuses": "won,, lost"}, {"case_due_days": "0"}):
        admin.submit(page, typed)
    chosen = settings.current()
    assert (chosen.case_mail_off, chosen.case_due_days) == (("case.created.client",), 0)
    assert chosen.case_closed_statuses == ("won", "lost")
    admin.submit(page, {"mail_on": []})
    assert list(settings.current().case_mail_off) == cells


def test_an_edit_does_not_undo_what_a_colleague_changed_meanwhile(office, staff, url):
    form = staff.visit(f"{url}/edit")
    office.apply(person("yan"), case(client="yan", due="2027-06-01", staff=["sam"]))
    staff.submit(staff.submit(form, {"title": "Visa"}, "Check again for these choices"), button="Save")
    saved = office.get(Case, "permit")
    assert (saved.title, saved.client.ref, str(saved.due), len(saved.staff)) == ("Visa", "yan", "2027-06-01", 1)


def test_the_timeline_spells_a_due_date_as_the_rest_of_the_page_does(office, staff, url):
    office.apply(edit("case", "permit", due="2027-06-01"))
    office.apply(edit("case", "permit", due="2027-07-15"))
    assert "1 Jun 2027 → 15 Jul 2027" in staff.visit(url).soup.text


def test_an_edit_can_find_another_client_and_clear_the_staff(office, staff, url):
    office.apply(person("yan"))
    staff.submit(staff.submit(f"{url}/edit", {"find": "yan", "staff": []}, "Find"), button="Save")
    saved = office.get(Case, "permit")
    assert (saved.client.ref, saved.staff) == ("yan", set())


def test_a_reminder_that_went_after_all_is_not_called_unsent(office, staff, url):
    office.apply({"type": "settings", "case_mail_off": ["case.overdue.staff"]}, case(due="2027-03-01"), notify=False)
    seen = []
    for off in (["case.overdue.staff"], []):
        office.settings(case_mail_off=off)
        office.drain()
        line = staff.visit(url).soup.select_one(".timeline > li").text
        seen.append(("No mail to the staff" in line, "Sent" in line))
    assert seen == [(True, False), (False, True)]
