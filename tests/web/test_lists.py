from sqlalchemy import select

from tests.support.office import TODAY
from tests.support.records import person
from webapp import audit
from webapp.audit import AuditEntry
from webapp.db import db
from webapp.web.paging import paginate


def test_paging_goes_both_ways_and_keeps_the_filter(sign_in):
    for number in range(240):
        audit.record("odd" if number % 2 else "even", "counted", str(number))
    db.session.commit()
    client = sign_in()

    def walk(page, direction):
        pages = [page]
        while link := pages[-1].soup.select_one(f"[rel={direction}]"):
            pages.append(client.get(link["href"]))
        return pages[-1], [[int(cell.text) for cell in page.soup.select("td small")] for page in pages]

    last, forth = walk(client.get("/audit?q=odd"), "next")
    assert [number for page in forth for number in page] == list(range(239, 0, -2))
    assert walk(last, "prev")[1] == forth[::-1]


def test_paging_by_a_time_that_rows_share(office):
    for number in range(5):
        db.session.add(AuditEntry(at=TODAY, actor="", action="", detail=str(number)))
    db.session.commit()
    url, seen = "/audit", []
    while url:
        with office.app.test_request_context(url):
            page = paginate(select(AuditEntry.detail), AuditEntry.at, AuditEntry.id, descending=False, per_page=2)
        url, seen = page.next_url, [*seen, page.items]
    assert seen == [["0", "1"], ["2", "3"], ["4"]]


def test_a_damaged_page_link_is_refused(sign_in):
    assert sign_in().get("/audit?page=junk").status_code == 400


def test_the_people_who_match_are_paged_by_name(office, sign_in):
    office.apply(*(person(f"p{number}", name=f"{('Lee', 'Ito')[number % 2]} {999 - number}") for number in range(120)))
    client = sign_in()
    first = client.get("/people?q=LEE")
    pages = (first, client.get(first.soup.select_one("[rel=next]")["href"]))
    names = [link.text for page in pages for link in page.soup.select("td:first-child a")]
    assert names == [f"Lee {number}" for number in range(881, 1000, 2)]
