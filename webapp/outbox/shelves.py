"""The catalogue's words once more, folded and many to a row, which is quicker to look through.

A shelf stands for the anchors that differ only in their last digit. It only says whose phrases are worth reading.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from sqlalchemy import delete, select
from sqlalchemy.orm import Mapped, mapped_column

from webapp.db import AnyRow, Base, db
from webapp.db.bulk import among, insert_many
from webapp.db.search import folded, has_exactly

TOO_LONG = "\x01"  # Stands for a text that would not fit in an index, and so may hold anything.
MOST = 400  # Beyond so many shelves, reading every phrase is as quick.


class Shelf(Base):
    __tablename__ = "catalogue_shelves"
    __table_args__ = {"postgresql_with": {"toast_tuple_target": 8160}}  # Or each search would unpack the longer ones.

    field: Mapped[str] = mapped_column(primary_key=True)
    stem: Mapped[str] = mapped_column(primary_key=True)
    endings: Mapped[str]  # The stem and any one of these characters make an anchor.
    words: Mapped[str]


def anchors_with(field: str, text: str) -> set[str] | None:
    """All that may have the text, or None if they are many."""
    may_have = has_exactly(Shelf.words, folded(text)) | (Shelf.words == TOO_LONG)
    query = select(Shelf.stem, Shelf.endings).where(Shelf.field == field, may_have)
    found = db.session.execute(query.limit(MOST + 1)).all()
    return None if len(found) > MOST else _anchors_on(found)


def clear(field: str, anchors: Collection[str]) -> set[str]:
    """Removes the shelves of these anchors. Gives them with their neighbours, all of which must be put back."""
    removal = delete(Shelf).where(Shelf.field == field, among(Shelf.stem, {anchor[:-1] for anchor in anchors}))
    return {*anchors, *_anchors_on(db.session.execute(removal.returning(Shelf.stem, Shelf.endings)))}


def put(field: str, phrases: Iterable[AnyRow]) -> None:
    """Each has an anchor and a text."""
    by_stem = defaultdict(list)
    for phrase in phrases:
        by_stem[phrase.anchor[:-1]].append(phrase)
    insert_many(Shelf, [{"field": field, "stem": stem, **_contents(some)} for stem, some in by_stem.items()])


def _contents(phrases: list[AnyRow]) -> dict[str, Any]:
    endings, texts = {phrase.anchor[-1] for phrase in phrases}, {phrase.text for phrase in phrases}
    words = TOO_LONG if TOO_LONG in texts else folded("\n".join(sorted(texts)))
    return {"endings": "".join(sorted(endings)), "words": words}


def _anchors_on(shelves: Iterable[AnyRow]) -> set[str]:
    return {stem + ending for stem, endings in shelves for ending in endings}
