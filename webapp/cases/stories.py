"""Entries together with the current state of their cases and items, read in a few queries."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import select

from webapp.cases.models import ITEMS, Case, Entry, Item
from webapp.db import db
from webapp.db.bulk import among


class Story(NamedTuple):
    entry: Entry
    case: Case
    item: Item | None


def by_entry_id(entry_ids: Iterable[int]) -> dict[int, Story]:
    entries = db.session.scalars(select(Entry).where(among(Entry.id, set(entry_ids)))).all()
    return {story.entry.id: story for story in of(entries)}


def of(entries: Sequence[Entry]) -> list[Story]:
    query = select(Case).where(among(Case.id, {entry.case_id for entry in entries}))
    cases = {case.id: case for case in db.session.scalars(query)}
    wanted = defaultdict(set)
    for entry in entries:
        if entry.item_type:
            wanted[entry.item_type].add(entry.item_id)
    items: dict[tuple[str | None, int | None], Item] = {
        (name, item.id): item
        for name, ids in wanted.items()
        for item in db.session.scalars(select(ITEMS[name]).where(among(ITEMS[name].id, ids)))
    }
    return [Story(entry, cases[entry.case_id], items.get((entry.item_type, entry.item_id))) for entry in entries]
