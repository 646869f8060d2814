"""The person in a row, whether the row is about them, their booking or their case."""

from collections.abc import Iterator
from dataclasses import replace

from sqlalchemy import func, select

from webapp.db.bulk import among
from webapp.errors import UserError
from webapp.imports import cells
from webapp.imports.columns import Field
from webapp.imports.files.address_list import ADDRESS
from webapp.imports.kinds.base import TableReading, Values, picked
from webapp.imports.kinds.lookup import Names, Namesakes, existing_refs, scan
from webapp.imports.reading import derived_ref
from webapp.imports.table import Row
from webapp.imports.words import folded
from webapp.people.models import Person

NAME = Field(
    "name",
    "Name",
    """full name, first and last name, display name, contact name, vollständiger name, vor- und nachname, nom complet,
    nom et prénom, nom, nombre completo, nombre y apellidos, nombre""",
)
FIRST_NAME = Field("first_name", "First name", "given name, forename, first, vorname, prénom, nombre de pila")
LAST_NAME = Field(
    "last_name", "Last name", "surname, family name, last, nachname, familienname, nom de famille, apellidos, apellido"
)
EMAIL = Field(
    "email",
    "Email",
    """email address, mail, mail address, e-mail-adresse, mailadresse, courriel, adresse e-mail, adresse mail,
    adresse électronique, correo, correo electrónico, dirección de correo electrónico, contact email, work email,
    e-mail 1 - value""",
)
LANGUAGE = Field("language", "Language", "locale, order locale, sprache, langue, idioma", cells.language)
ZONE = Field("timezone", "Time zone", "zone, tz, zeitzone, fuseau horaire, zona horaria")
# pretix heads the parts of a name like "Attendee name: Given name".
NAMES = (
    NAME,
    replace(FIRST_NAME, synonyms=f"{FIRST_NAME.synonyms}, name: given name, name: first name, name: vorname"),
    replace(LAST_NAME, synonyms=f"{LAST_NAME.synonyms}, name: family name, name: last name, name: nachname"),
)
DETAILS = ("name", "email", "active", "verified", "language", "timezone")
_FEW = 500


def tidy_person(values: Values) -> None:
    """Beside a first name, "Name" is the last name, and the other way round."""
    first, last, name = values.pop("first_name", ""), values.pop("last_name", ""), values.get("name", "")
    if not name or not ((first and last) or (first or last) in name.replace(",", " ").split() or first == last):
        name = " ".join(part for part in (first, name, last) if part)
    if "@" not in (email := values.get("email", "")) and cells.says_nothing(email):
        values.pop("email", None)
    if ("<" in email or ":" in email) and len(found := list(ADDRESS.finditer(email))) == 1:
        values["email"], name = found[0][0], name or email.partition("<")[0].removeprefix(email).strip(' "')
    if name:
        values["name"] = name


def by_address(rows: list[Row], field: str) -> tuple[set[str], list[Row], list[int]]:
    """Give these rows a person's ref in `field`.

    Gives the refs that are stored already, the rows whose name is not the stored one, and those that share an address.
    """
    people = Namesakes(_key(row.values) for row in rows)
    query = select(Person.email, Person.name, Person.ref).where(Person.email.is_not(None)).order_by(Person.id)
    if len(addresses := people.first_detail) <= _FEW and all(address.isascii() for address in addresses):
        query = query.where(among(func.lower(Person.email), addresses))
    for email, name, ref in scan(query) if rows else ():
        people.add_stored(email.lower(), folded(name), ref)
    stored, derived, differing, sharing = set[str](), set[str](), [], []
    for row in rows:
        address, name = _key(row.values)
        found, same = people.find(address, name) if address else (None, False)
        row.values[field] = found or derived_ref("person", address, name or people.first_detail[address])
        (stored if found else derived).add(row.values[field])
        differing += [row] if found and name and not same else []
        sharing += [row.number] if address and people.is_shared(address) else []
    # Someone whose address was corrected since the first import is still found, and keeps the correction.
    return stored | existing_refs(Person, derived), differing, sharing


def note_addresses(reading: TableReading, rows: list[Row], sharing: list[int]) -> None:
    reading.outcome.note_rows("Different names share an address, and each is a person of their own", sharing)
    lacking = [row.number for row in rows if "email" not in row.values]
    reading.outcome.note_rows("No email address, so no mail can reach them", lacking)


def _key(values: Values) -> tuple[str, str]:
    return values.get("email", "").lower(), folded(values.get("name", ""))


class Companions:
    """The attendees or clients that rows name. New ones are added; stored ones are left as they are."""

    def __init__(self, reading: TableReading, field: str) -> None:
        self._reading, self._field = reading, field
        named = {row.values[field] for row in reading.good_rows() if field in row.values}
        self._names = Names(Person, named, Person.email, Person.name)
        self._stored: set[str] = set()
        reading.each(self._resolve)
        rows = [row for row in reading.good_rows() if field not in row.values and row.values.keys() & {"name", "email"}]
        stored, differing, sharing = by_address(rows, field)
        self._stored |= stored
        note_addresses(reading, rows, sharing)
        reading.outcome.note_rows(
            "Known by their address under another name, which is kept", [r.number for r in differing]
        )
        added = {row.values[field] for row in reading.good_rows() if field in row.values} - self._stored
        reading.outcome.note_number("Added along with the rows", len(added), "person", "people")

    def records_of(self, values: Values) -> Iterator[Values]:
        if (ref := values.get(self._field)) and ref not in self._stored:
            self._stored.add(ref)
            self._reading.new_beside += 1
            yield {"type": "person", "ref": ref, **picked(values, *DETAILS)}

    def _resolve(self, row: Row) -> None:
        """The cell holds a ref, an address or a name."""
        values, field = row.values, self._field
        if not (cell := values.get(field)):
            return
        if self._names.is_ref(cell):
            self._stored.add(cell)
        elif "@" in cell:
            values["email"] = values.pop(field)
            tidy_person(values)
        elif "email" not in values:
            values[field] = self._names.require(cell, field, "; give their email address to add them")
            self._stored.add(values[field])
        elif "name" not in values and not any(letter.isdigit() for letter in cell):
            values["name"] = values.pop(field)


def require_person(values: Values, field: str) -> None:
    if not values.keys() & {field, "name", "email"}:
        raise UserError("names nobody; give a name or an email address", field="email")
