from datetime import date, datetime, time

import pytest

from tests.support.imports import attempt, in_child, load, people, refusals, stored, workbook
from webapp.events.models import Event
from webapp.imports import limits
from webapp.people.models import Person

pytestmark = pytest.mark.usefixtures("reader")
PLAIN = "name,email\nZoë Müller,zoe@example.org\nLéa,lea@example.org\n"
BOTH = [("Zoë Müller", "zoe@example.org"), ("Léa", "lea@example.org")]
FORMS = {
    **{name: PLAIN.encode(name) for name in ("utf-8-sig", "utf-16", "windows-1252")},
    "semicolons": PLAIN.replace(",", ";"),
    "tabs": PLAIN.replace(",", "\t"),
    "excel's hint": "sep=;\r\n" + PLAIN.replace(",", ";"),
    "old line ends": PLAIN.replace("\n", "\r"),
    "spaces": PLAIN.replace(",", " , ").replace("\n", "  \n"),
    "combining accents": PLAIN.replace("ë", "e\u0308"),
    "title and empty rows": "Guests, spring\nEvent:,Workshop\n\n" + PLAIN.replace("\n", "\n,\n"),
    "total": PLAIN + "Total attendees,2\n",
    "footer": PLAIN + "-----\nExported on 3 May\n```\n",
    "repeated header": PLAIN.replace("Léa,", "name,email\nLéa,"),
    "german": "Vorname;Name;E-Mail-Adresse\nZoë;Müller;zoe@example.org\nLéa;;lea@example.org",
    "french": "NOM;PRÉNOM;COURRIEL\nMüller;Zoë;zoe@example.org\n;Léa;lea@example.org",
    "spanish": "Nombre;Apellidos;Correo electrónico\nZoë;Müller;zoe@example.org\nLéa;;lea@example.org",
    "names in the address": "Email\nZoë Müller <zoe@example.org>\nLéa <lea@example.org>",
    "from a mail": '"Zoë Müller" <zoe@example.org>; Léa <lea@example.org>',
    "typed list": "1. Zoë Müller - zoe@example.org\n\nlea@example.org (Léa)",
    "cells with no header": "Zoë\tMüller\tzoe@example.org\nLéa\t\tlea@example.org",
    "later sheet": workbook(Notes=[["Read me"]], Guests=[["Guests"], [], ["Name", "Email"], *BOTH]),
    "sheet with no header": workbook(Guests=BOTH),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_people(form):
    load("people", FORMS[form])
    assert people() == BOTH


def test_another_encoding_can_be_named():
    data = "name,email\nŁukasz,l@example.org".encode("windows-1250")
    assert attempt("people", data, preview=True).encoding == "windows-1252"
    assert "not utf-8 text" in refusals("people", data, encoding="utf-8")[0]
    assert "is not an encoding" in refusals("people", data, encoding="hex")[0]
    load("people", data, encoding="windows-1250")
    assert people() == [("Łukasz", "l@example.org")]


def test_yes_and_no_in_many_spellings():
    words = ["yes", "TRUE", "x", "Ja", "oui", "Sí", "1", "✓", "no", "FALSE", "nein", "non", "0"]
    load("people", "ref,active\n" + "".join(f"{number},{word}\n" for number, word in enumerate(words)))
    assert stored(Person, "active") == [(True,)] * 8 + [(False,)] * 5


def test_ignored_columns_are_reported_and_can_be_matched():
    text = "Who,Post,Diet,Name\nZoë,zoe@example.org,vegan,Acme"
    assert refusals("people", text) == ["no column is matched to email or ref. The columns are: Who, Post, Diet, Name"]
    outcome = load("people", text, columns={"who": "name", "2": "email", "Name": "ignore"})
    assert (people(), outcome.ignored) == ([("Zoë", "zoe@example.org")], ["Diet", "Name"])


def test_errors_name_the_row_the_column_and_the_value_and_nothing_is_applied():
    text = "Guests\n\nName,E-Mail,Aktiv\nZoë,zoe@example.org,ja\n\nBo,bo@,ja\nCy,cy@example.org,maybe\nA,B,c@x.org,ja"
    bad_address, bad_word, too_wide = refusals("people", text)
    assert bad_address.startswith("row 6: E-Mail: 'bo@' is not an email address")
    assert bad_word == "row 7: Aktiv: 'maybe' is neither yes nor no"
    assert too_wide.startswith("row 8: has more cells than the header")
    assert people() == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "the file is empty"),
        ('name,email\n"Zoë,zoe@example.org\nBo,bo@example.org\n', "row 2: has a quotation mark"),
        ("name,email\nZo\0ë,zoe@example.org", "line 2: holds a NUL"),
        ("name,email\n#REF!,zoe@example.org", "row 2: name: '#REF!' is a formula's error"),
        ("Zoë <zoe@example.org>\nBo at example.org", "row 2: Email: 'Bo at example.org' is not an email address"),
        ("Zoë,Adler,Acme,zoe@example.org", "row 1: 'Zoë,Adler,Acme' is more than a name"),
        ("email" + ",x" * 500, "more than 500 columns"),
        (b"\xd0\xcf\x11\xe0 old", "save it as XLSX"),
        (workbook(Guests=BOTH)[:-200], "not a whole XLSX workbook"),
        (workbook(Guests={"A1": "email", "XFD2": "x"}), "more than 500 columns"),
        (workbook(Guests={"A1": "email", "AA150000": "x"}), "more than 4,000,000 cells"),
        (workbook(Guests={"A1": "email", "A1000000": "x"}), "more than 200,000 rows"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_what_cannot_be_read_is_refused_with_its_cause(content, cause):
    assert cause in refusals("people", content)[0]


def test_limits_on_bytes_rows_and_lines(monkeypatch):
    assert "larger than 30 MB" in in_child("people", bytes(limits.BYTES + 1)).problems[0].message
    monkeypatch.setattr(limits, "ROWS", 1)
    assert "more than 1 rows" in refusals("people", PLAIN)[0]
    assert refusals("people", "name,email\nZoë,zoe@example.org\n,\n,\n") == []
    assert "1,100,000 lines" in refusals("people", "\n" * (limits.LINES + 1))[0]


def test_a_workbooks_numbers_dates_and_times_keep_their_meaning():
    rows = [
        ["ID", "Title", "Date", "Start", "End", "Cancelled"],
        [1001, "Talk", date(2030, 5, 3), time(14), time(15, 29, 59, 999_000), True],
        [12345678901.0, 1984, None, datetime.fromisoformat("2030-05-04T09:30"), None, False],
        ["007", "Fair", date(2030, 5, 5)],
    ]
    load("events", workbook(Events=rows))
    assert stored(Event, "ref", "title", "start", "end", "cancelled") == [
        ("1001", "Talk", "2030-05-03T14:00:00", "2030-05-03T15:30:00", True),
        ("12345678901", "1984", "2030-05-04T09:30:00", None, False),
        ("007", "Fair", "2030-05-05", None, False),
    ]


def test_a_sheet_can_be_chosen_and_its_rows_keep_their_numbers():
    data = workbook(First=[["name", "email"], *BOTH], Second={"C4": "email", "C6": "nobody"})
    assert refusals("people", data, sheet="second")[0].startswith("row 6: email: 'nobody'")
    assert refusals("people", data, sheet="Third") == ["there is no sheet 'Third'; there are First, Second"]
