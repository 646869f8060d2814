"""Records of what is filed in a case: activities, tasks, messages and documents."""

import hashlib
from binascii import a2b_base64
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator
from sqlalchemy import delete, insert

from webapp import fields
from webapp.cases import rules
from webapp.cases.models import Activity, Case, CaseTask, Document, DocumentContent, Item, Message, Side
from webapp.cases.trail import Happening
from webapp.db import db
from webapp.errors import UserError
from webapp.records import case_trail
from webapp.records.base import Record
from webapp.records.change import Change
from webapp.records.registrations import AnyCase

LARGEST_DOCUMENT = 20 * 1024 * 1024
Author = Annotated[Side, AnyCase]
_NO_SPACES = dict.fromkeys(code for code in range(0x3001) if chr(code).isspace())  # U+3000 is the last.


def _content(value: object) -> object:
    """Base64 in a record; the bytes themselves from a form."""
    try:
        data = a2b_base64(value.translate(_NO_SPACES), strict_mode=True) if isinstance(value, str) else value
    except ValueError:
        raise ValueError("is not base64") from None
    if isinstance(data, bytes) and len(data) > LARGEST_DOCUMENT:
        raise ValueError("is larger than 20 MB, the limit for a document")
    return data


class ItemRecord(Record):
    needs = ("cases",)
    model: ClassVar[type[Item]]
    defaults: ClassVar[dict[str, Any]]

    ref: fields.Ref
    case: fields.Ref = ""
    held_back: bool = False

    def apply(self, change: Change) -> None:
        self.file(self.given(), change)

    def file(self, values: dict[str, Any], change: Change) -> tuple[Item, bool]:
        """Gives the item, and whether it is new or changed."""
        if "case" in values:
            values["case"] = change.require(Case, self.case, "case")
        if item := change.find(self.model, self.ref):
            return item, self._update(item, values, change)
        if missing := [name for name, value in {"case": ..., **self.defaults, **values}.items() if value is ...]:
            raise UserError(f"is required for a new {self.type_name}", field=missing[0])
        defaults = {"author": Side.STAFF, "visible": False, "created_at": change.now, "showings": 0, **self.defaults}
        item, _ = change.save(self.model, self.ref, values, **defaults)
        case_trail.log(change, Happening(rules.ADDED[self.type_name], item.case, item, {"showing": 0}))
        return item, True

    def _update(self, item: Item, values: dict[str, Any], change: Change) -> bool:
        for name in ("case", "author"):
            if name in values and values[name] != getattr(item, name):
                raise UserError(
                    f"cannot change once the {self.type_name} exists; give this one its own ref", field=name
                )
        was_shown = item.shown
        earlier = change.update(item, values)
        detail = {name: [old, values[name]] for name, old in earlier.items() if name != "sha256"}
        if detail.get("done") == [False, True]:
            del detail["done"]
            case_trail.log(change, Happening(rules.TASK_COMPLETED, item.case, item))
        elif item.shown and not was_shown and item.author == Side.STAFF:
            # To the client it is new.
            item.showings += change.notify
            case_trail.log(
                change,
                Happening(rules.ADDED[self.type_name], item.case, item, {"showing": item.showings, "shared": True}),
            )
            detail = {name: pair for name, pair in detail.items() if name not in ("visible", "held_back")}
        if detail or "sha256" in earlier:
            case_trail.log(change, Happening(rules.EDITED, item.case, item, detail))
        return bool(earlier)


class ActivityRecord(ItemRecord):
    type_name = "activity"
    refs = {"ref": Activity, "case": Case}
    model, defaults = Activity, {"text": ...}

    author: Author = Side.STAFF
    text: fields.FilledText = ""
    visible: bool = False


class TaskRecord(ItemRecord):
    type_name = "task"
    refs = {"ref": CaseTask, "case": Case}
    model, defaults = CaseTask, {"title": ..., "client_action": False, "done": False}

    title: fields.Title = ""
    visible: bool = False
    client_action: bool = False
    done: bool = False


class MessageRecord(ItemRecord):
    type_name = "message"
    refs = {"ref": Message, "case": Case}
    model, defaults = Message, {"text": ..., "visible": True}

    author: Author = Side.STAFF
    text: fields.FilledText = ""
    visible: bool = True


class DocumentRecord(ItemRecord):
    type_name = "document"
    refs = {"ref": Document, "case": Case}
    model, defaults = Document, {"name": ...}

    author: Author = Side.STAFF
    name: fields.Title = ""
    visible: bool = False
    content: Annotated[bytes | None, BeforeValidator(_content)] = None

    def apply(self, change: Change) -> None:
        values, data = self.given("content"), self.content
        if "content" not in self.model_fields_set:
            self.file(values, change)
            return
        values["size"], values["sha256"] = (
            (None, None) if data is None else (len(data), hashlib.sha256(data).hexdigest())
        )
        document, changed = self.file(values, change)
        if changed:
            change.after_flush(lambda: _store(document.id, data))


def _store(document_id: int, data: bytes | None) -> None:
    db.session.execute(delete(DocumentContent).where(DocumentContent.document_id == document_id))
    if data is not None:  # Not by `insert_many`, which would spell it in hex and copy that several times.
        db.session.execute(insert(DocumentContent), {"document_id": document_id, "data": data})
