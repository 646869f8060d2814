"""A table of people."""

from collections.abc import Iterator

from webapp.imports import cells
from webapp.imports.columns import Field
from webapp.imports.kinds import directory
from webapp.imports.kinds.base import TableReading, Values, picked
from webapp.imports.table import Row
from webapp.people.models import Person
from webapp.records.people import PersonRecord


class People(TableReading):
    label = "People"
    needs = PersonRecord.needs
    fields = (
        Field(
            "ref",
            "Reference",
            """person ref, person id, external id, customer number, client number, member number, member id, referenz,
            kundennummer, mitgliedsnummer, referencia, id""",
        ),
        *directory.NAMES,
        directory.EMAIL,
        Field("active", "Active", "is active, aktiv, actif, activo", cells.yes_or_no),
        Field("verified", "Verified", "is verified, verifiziert, vérifié, verificado", cells.yes_or_no),
        directory.LANGUAGE,
        directory.ZONE,
    )
    identifying = ("email", "ref")
    known_by = Person, ("name", "email")
    sources = {"name": ("first_name", "last_name")}

    def tidy(self, row: Row) -> None:
        directory.tidy_person(row.values)
        directory.require_person(row.values, "ref")

    def identify(self) -> None:
        rows = [row for row in self.good_rows() if "ref" not in row.values]
        stored, differing, sharing = directory.by_address(rows, "ref")
        directory.note_addresses(self, rows, sharing)
        self.outcome.note_rows("Known by their address, and given the name in the file", [r.number for r in differing])
        for row in rows:
            if row.values["ref"] in stored:
                row.values.pop("email", None)

    def records_of(self, row: Row) -> Iterator[Values]:
        yield {"type": "person", **picked(row.values, "ref", *directory.DETAILS)}
