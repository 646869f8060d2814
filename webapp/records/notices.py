"""Records of one-off notices. They come by the thousand, so they are read and written as plain rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from sqlalchemy import select

from webapp import fields
from webapp.db import db
from webapp.db.bulk import among, insert_new, update_many
from webapp.errors import UserError
from webapp.notices import notice as notices
from webapp.notices.models import Notice
from webapp.people.models import Person
from webapp.records.base import Record
from webapp.records.change import Change

_STORED = select(Notice.ref, Person.ref, Notice.subject, Notice.text, Notice.revision, Notice.id).join(Person)


@dataclass(slots=True)
class _Notice:
    person: str
    subject: str
    text: str
    revision: int = 0
    id: int | None = None


class NoticeRecord(Record):
    type_name = "notice"
    needs = ("events", "cases")
    refs = {"person": Person}

    ref: fields.Ref
    person: fields.Ref = ""
    subject: fields.Title = ""
    text: fields.FilledText = ""

    @classmethod
    def preload(cls, records: Sequence[Self], change: Change) -> None:
        super().preload(records, change)
        stored = db.session.execute(_STORED.where(among(Notice.ref, {record.ref for record in records})))
        change.cache |= {(_Notice, row[0]): _Notice(*row[1:]) for row in stored}

    def apply(self, change: Change) -> None:
        notice: _Notice | None = change.cache.get((_Notice, self.ref))
        person = change.require(Person, self.person or (notice or self._whole()).person, "person")
        if notice is None:
            notice = change.cache[_Notice, self.ref] = self._whole()
            change.report.new += 1
        elif notice.person != person.ref:
            raise UserError(f"the notice {self.ref!r} is to someone else; give this one its own ref", field="person")
        elif not change.update(notice, self.given()):
            return
        notice.revision += 1
        _unwritten(change)[self.ref] = notice
        ref, revision, subject = self.ref, notice.revision, notice.subject
        change.after_flush(lambda: change.tell(notices.draft(ref, revision, person, subject)))

    def _whole(self) -> _Notice:
        if not (self.person and self.subject and self.text):
            missing = next(name for name in ("person", "subject", "text") if not getattr(self, name))
            raise UserError("is required for a new notice", field=missing)
        return _Notice(self.person, self.subject, self.text)


def _unwritten(change: Change) -> dict[str, _Notice]:
    if (_Notice,) not in change.cache:
        change.cache[_Notice,] = {}
        change.after_flush(lambda: _write(change.cache.pop((_Notice,)), change))
    found: dict[str, _Notice] = change.cache[_Notice,]
    return found


def _write(unwritten: dict[str, _Notice], change: Change) -> None:
    new, changed = [], []
    for ref, notice in unwritten.items():
        row = {"subject": notice.subject, "text": notice.text, "revision": notice.revision}
        if notice.id:
            changed.append({"id": notice.id, **row})
        else:
            new.append({"ref": ref, "person_id": change.require(Person, notice.person, "person").id, **row})
    update_many(Notice, changed)
    for notice_id, ref in insert_new(Notice, new, Notice.id, Notice.ref):
        unwritten[ref].id = notice_id
