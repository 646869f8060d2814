"""The lists of cases."""

from datetime import date

from sqlalchemy import or_, select

from webapp.cases import statuses
from webapp.cases.models import Case, assignments
from webapp.db.search import contains
from webapp.people.models import Person
from webapp.web.access import actor
from webapp.web.display import site
from webapp.web.paging import Page, paginate

LISTS = {"all": "All", "mine": "Mine", "due": "Due soon", "overdue": "Overdue"}


def page_of(name: str, text: str, status: str, today: date) -> Page:
    query = select(Case).where(*([Case.status == status] if status else []))
    if text := text.strip():
        number = text.removeprefix("#")
        numbered = [Case.id == int(number)] if number.isdecimal() and len(number) < 10 else []
        clients = Case.client_id.in_(select(Person.id).where(contains(text, Person.search_text, folded=True)))
        query = query.where(or_(contains(text, Case.title, Case.contact_email), Case.ref == text, clients, *numbered))
    if name in ("due", "overdue"):
        soon = Case.due.between(today, statuses.last_due_soon(today, site().settings))
        query = query.where(Case.outstanding, soon if name == "due" else Case.due < today)
        return paginate(query, Case.due, Case.id, descending=False)
    if name == "mine":
        mine = select(assignments.c.case_id).where(assignments.c.user_id == actor().user_id)
        query = query.where(Case.id.in_(mine), *([] if status else [Case.outstanding]))
    return paginate(query, Case.id)
