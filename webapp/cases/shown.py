"""What a client may see of their case, as their page lists it."""

from typing import Any

from sqlalchemy import Boolean, Integer, Subquery, cast, literal, null, select, union_all

from webapp.cases.models import ITEM_TYPES, Activity, Case, CaseTask, Document, Item, Message
from webapp.db import db

_AWAITS_CLIENT = CaseTask.client_action & ~CaseTask.done & ~CaseTask.held_back


def listing(case_id: int) -> Subquery:
    def part(model: type[Item], words: Any, *, also: Any = False, size: Any = None, done: Any = None) -> Any:
        extra = cast(null(), Integer) if size is None else size, cast(null(), Boolean) if done is None else done
        shared = (
            literal(ITEM_TYPES[model]).label("type"),
            model.id,
            model.created_at,
            model.author,
            model.by_earlier_client,
        )
        query = select(*shared, words.label("words"), extra[0].label("size"), extra[1].label("done"))
        return query.where(model.case_id == case_id, model.visible | also, ~model.held_back)

    return union_all(
        part(Message, Message.text),
        part(Activity, Activity.text),
        part(CaseTask, CaseTask.title, also=_AWAITS_CLIENT, done=CaseTask.done),
        part(Document, Document.name, size=Document.size),
    ).subquery("shown")


def awaited(case: Case) -> list[str]:
    """A case that is closed asks for nothing."""
    query = select(CaseTask.title).where(CaseTask.case_id == case.id, _AWAITS_CLIENT).order_by(CaseTask.id)
    return list(db.session.scalars(query)) if case.outstanding else []
