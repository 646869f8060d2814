"""The list of people."""

from sqlalchemy import select

from webapp.db.search import contains
from webapp.people.models import Person
from webapp.web.paging import PER_PAGE, Page, paginate


def page_of(text: str, per_page: int = PER_PAGE) -> Page:
    query = select(Person).where(
        contains(text, Person.search_text, folded=True) | Person.ref.icontains(text.strip(), autoescape=True)
    )
    # `|| ''` keeps a search off the index of names: reading everybody in that order takes five times as long.
    name = Person.sort_name + "" if text.strip() else Person.sort_name
    return paginate(query, name, Person.id, descending=False, per_page=per_page)
