"""Records of people, and of the notices sent to them."""

from webapp import fields
from webapp.errors import Refused
from webapp.notices import notice as notices
from webapp.notices.models import Notice
from webapp.outbox import blocks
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
        if earlier.get("email") and person.email:
            blocks.carry_opt_out(earlier["email"], person.email)


class NoticeRecord(Record):
    type_name = "notice"
    needs = ("events", "cases")
    refs = {"ref": Notice, "person": Person}

    ref: fields.Ref
    person: fields.Ref = ""
    subject: fields.Title = ""
    text: fields.FilledText = ""

    def apply(self, change: Change) -> None:
        values = self.given()
        if "person" in values:
            values["person"] = change.require(Person, self.person, "person")
            if (existing := change.find(Notice, self.ref)) and existing.person is not values["person"]:
                raise Refused(f"the notice {self.ref!r} is to someone else; give this one its own ref", field="person")
        notice, earlier = change.save(Notice, self.ref, values, person=..., subject=..., text=..., revision=0)
        if earlier is None or earlier:
            revision = notice.revision = notice.revision + 1
            change.after_flush(lambda: change.tell(notices.draft(notice, revision)))
