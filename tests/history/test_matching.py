"""Every way in that searches matches words in the same way."""

import sys
import unicodedata

import pytest
from sqlalchemy import Text, literal, select

from tests.support.api import Caller
from tests.support.cases import case
from tests.support.history import exported, listed
from tests.support.records import event, notice, person, registration, user
from tests.support.web import add_user
from webapp.accounts.models import User
from webapp.db import db
from webapp.db.search import contains
from webapp.events.models import Event
from webapp.outbox import search_index, suppressions
from webapp.people.models import Person
from webapp.words import fold

SOUGHT = {
    "Marta Silva": ["Silva Marta", "silva,marta", "M. Silva"],
    "Zoë Adler": ["Adler, Zoë", "Zoe Adler", "ZOE\N{COMBINING DIAERESIS} ad"],
    "Sean O’Brien": ["O'Brien", "obrien", "O´Brien"],
    "Tom D'Arcy": ["D’Arcy", "darcy"],
    "Jan Straße": ["strasse", "STRAẞE"],
    "Ute Strauss": ["Strauß"],
    "İpek Işık": ["ipek isik", "IŞIK İPEK"],
    "Søren Łęcki-Æbelø": ["aebelo soren lecki", "Æbelø-Łęcki"],
    "Οδυσσέας Παππάς": ["ΠΑΠΠΑΣ", "οδυσσεασ"],
    "Иван Пётров": ["петров ИВАН"],
    "王伟": ["伟", "王伟", "王、伟"],
    'Sale 100% a_b "x*" c\\d': ["0%", "a_b", '"x*"', "c\\d", "%"],
}
NOWHERE = ["m_rta", "mar%ta", 'silva" OR "adler', "silva OR adler", "NEAR(silva)", "text:silva", "sil*", "'", ","]
CASES = [*((text, [name]) for name, texts in SOUGHT.items() for text in texts), *((text, []) for text in NOWHERE)]


def names_in(text):
    return [name for name in SOUGHT if name in text]


@pytest.mark.parametrize("indexed", [False, True])
def test_mail_is_found_by_its_recipient_and_its_subject(office, sign_in, indexed):
    for number, name in enumerate(SOUGHT):
        office.apply(person(f"p{number}", name=name), notice(f"p{number}", subject=name))
    if indexed:
        search_index.catch_up()
    name_of = {mail["id"]: mail["to_name"] for mail in office.history()}
    client, api = sign_in(), Caller(office)
    for text, names in CASES:
        for field in ("to", "subject"):
            page = client.get("/history", query_string={field: text})
            assert [name_of[one] for one in listed(page)] == names, text
            assert [mail["to_name"] for mail in api.listed(**{field: text})] == names, text
            assert len(exported(client, page.request.query_string.decode())) == len(names), text
        assert {name_of[one] for one in listed(client.get("/search", query_string={"q": text}))} == set(names), text


def test_lists_and_pickers_match_in_the_same_way(office, sign_in):
    office.apply(user(), event(), notify=False)
    for number, name in enumerate(SOUGHT):
        ref = f"p{number}"
        titled = event(f"e{number}", title=name), case(f"c{number}", title=name, client=None, contact_email="c@x.org")
        office.apply(person(ref, name=name), registration(ref), *titled, notify=False)
        suppressions.suppress(f"{ref}@example.org", name)
        db.session.commit()
    client, attendees = sign_in(), f"/events/{office.get(Event, 'workshop').id}"
    for path in ("/people", "/events", attendees, "/cases", "/why", "/suppressions", "/search"):
        for text, names in CASES:
            page = client.get(path, query_string={"q": text}).soup
            assert (
                names_in(" ".join(part.text for part in page.select("table:not(.mail) td, main li, .person"))) == names
            ), (path, text)


def test_a_person_is_found_by_a_new_name_and_not_the_old(office, sign_in):
    office.apply(person(name="Zoë Adler"), person(name="Zoë Çelik"))
    found = [select(Person.ref).where(contains(text, Person.search_text, folded=True)) for text in ("celik", "adler")]
    assert [db.session.scalars(query).all() for query in found] == [["zoe"], []]


def test_the_words_may_be_in_different_columns_but_not_across_two(office):
    add_user(name="Zoë", email="adler@example.org")
    for text, names in (("adler zoe", ["Zoë"]), ("zoeadler", [])):
        assert db.session.scalars(select(User.name).where(contains(text, User.name, User.email))).all() == names


def test_the_database_folds_every_letter_as_python_does(office):
    letters = [one for one in map(chr, range(sys.maxunicode)) if one.isalpha() and fold(one) not in (one, "")]
    # Unicode 3.2 is known to every supported PostgreSQL.
    letters = [one for one in letters if unicodedata.ucd_3_2_0.category(one) != "Cn" and not "가" <= one <= "힣"]
    for start in range(0, len(letters), 20):
        text = "x".join(letters[start : start + 20])
        assert db.session.scalar(select(contains(fold(text), literal(text, Text)))), text


def test_every_case_of_a_letter_is_folded_alike():
    for letter in map(chr, range(0x1C80)):
        if "\N{COMBINING GREEK YPOGEGRAMMENI}" not in unicodedata.normalize("NFKD", letter):
            assert fold(letter) == fold(letter.lower()) == fold(letter.upper()), letter
