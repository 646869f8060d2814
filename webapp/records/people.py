"""Records of people."""

from webapp import fields
from webapp.people.models import Person
from webapp.records.base import Record
from webapp.records.change import Change


class PersonRecord(Record):
    type_name = "person"
    needs = ("events", "cases")
    refs = {"ref": Person}

    ref: fields.Ref
    name: fields.Line = ""
    email: fields.OptionalAddress = None
    active: bool = True
    verified: bool = True
    language: fields.OptionalLanguage = None
    timezone: fields.OptionalZone = None

    def apply(self, change: Change) -> None:
        person, earlier = change.save(Person, self.ref, self.given(), name="", active=True, verified=True)
        if not earlier:
            return
        change.after_flush(lambda: change.replan.people.add(person.id))
