"""The index of the names, addresses and subjects of mail.

Each distinct text is stored once, folded, under the database's trigram index: pg_trgm or FTS5. Without one, the texts
are simply read. Triggers put the id of each new, reworded or deleted mail in a queue, and the task indexes it later,
so that sending does not pay for it. Until then a search reads that mail itself.
"""

import hashlib
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import BigInteger, ColumnElement, Index, and_, case, delete, exists, func, select
from sqlalchemy.orm import Mapped, mapped_column

from webapp.db import Base, BigId, db
from webapp.db.bulk import among, insert_many, insert_new
from webapp.db.search import contains, in_few
from webapp.outbox.models import Notification
from webapp.words import fold, search_words

_N = Notification
FIELDS = {"to": (_N.to_name, _N.to_address, _N.earlier_addresses), "subject": (_N.subject,)}
MOST_TEXTS = 5000  # Words in more texts than this are common.
_BATCH = 2000
_LOCK = 0x73726368
# FTS5 takes searches and commands in a column that has the table's name.
_FTS = sa.table("search_fts", sa.column("rowid"), sa.column("search_fts"))
QUEUE = sa.Table("search_queue", Base.metadata, sa.Column("notification_id", BigInteger, nullable=False, index=True))


class SearchText(Base):
    __tablename__ = "search_texts"

    id: Mapped[int] = mapped_column(BigId, primary_key=True)
    digest: Mapped[bytes] = mapped_column(unique=True)  # Of the other columns, which may be too long for an index.
    field: Mapped[str]
    kind: Mapped[str | None]  # This and the permission are those of a subject's mail.
    permission: Mapped[str | None]
    text: Mapped[str]


class SearchEntry(Base):
    """The texts of one mail. A foreign key would make indexing lock the rows that a worker wants to claim."""

    __tablename__ = "search_entries"
    __table_args__ = (Index(None, "to_id", "notification_id"), Index(None, "subject_id", "notification_id"))

    notification_id: Mapped[int] = mapped_column(BigId, primary_key=True, autoincrement=False)
    to_id: Mapped[int] = mapped_column(BigInteger)
    subject_id: Mapped[int] = mapped_column(BigInteger)


_TEXT_ID = {"to": SearchEntry.to_id, "subject": SearchEntry.subject_id}


def candidates(field: str, text: str, kind: str | None = None, permissions: Collection[str] | None = None) -> list[Any]:
    """Reads of ids that between them pass all mail with these words in this field. Common words get none."""

    def wanted(model: Any) -> Iterator[ColumnElement[bool]]:
        if kind:
            yield model.kind == kind
        if permissions is not None:
            yield model.permission.is_(None) | model.permission.in_(sorted(permissions))

    texts = select(SearchText.id).where(SearchText.field == field, *wanted(SearchText))
    texts = texts.where(contains(text, SearchText.text, folded=True))
    if _has_fts() and (words := [word.replace('"', '""') for word in search_words(text) if len(word) >= 3]):
        phrases = " ".join(f'"{word}"' for word in words)  # In quotes, nothing is FTS5's syntax.
        texts = texts.join(_FTS, _FTS.c.rowid == SearchText.id).where(_FTS.c.search_fts.match(phrases))
    # The queue is read first, so that no mail is missed as it moves from there to the index.
    is_match = case((and_(*wanted(_N), contains(text, *FIELDS[field])), True), else_=False)
    queued = _ids(select(_N.id).where(in_few(_N.id, select(QUEUE)), is_match))
    if len(text_ids := _ids(texts.limit(MOST_TEXTS + 1))) > MOST_TEXTS:
        return []
    indexed = select(SearchEntry.notification_id).where(among(_TEXT_ID[field], text_ids))
    return [indexed, select(_N.id).where(among(_N.id, queued))]


def catch_up(go_on: Callable[[], bool] = lambda: True) -> None:
    """Index the queued mail in short transactions, so that sending goes on meanwhile."""
    while go_on() and (indexed := _index_batch()):
        db.session.commit()
        if db.engine.name == "sqlite" and indexed == _BATCH:
            time.sleep(0.03)  # Its other writers poll for the lock, and would never find it free.


def forget() -> None:
    """Leave no trace of the mail that has been deleted or reworded. It joins the caller's transaction."""
    while _index_batch():
        pass
    compact()


def compact() -> None:
    """FTS5 keeps the trigrams of a deleted text until its segments are merged."""
    if _has_fts():
        db.session.execute(_FTS.insert().values(search_fts="optimize"))


def _index_batch() -> int:
    """Gives the number taken from the queue."""
    if not (ids := _ids(select(QUEUE).order_by(QUEUE.c.notification_id).limit(_BATCH))):
        return 0
    if db.engine.name == "postgresql":  # One process at a time, or one could delete a text that another is using.
        db.session.execute(select(func.pg_advisory_xact_lock(_LOCK)))
    db.session.execute(delete(QUEUE).where(among(QUEUE.c.notification_id, ids)))
    removal = delete(SearchEntry).where(among(SearchEntry.notification_id, ids)).returning(*_TEXT_ID.values())
    earlier = {text_id for row in db.session.connection().execute(removal) for text_id in row}
    _add_entries(ids)
    unused = (~exists().where(text_id == SearchText.id) for text_id in _TEXT_ID.values())
    db.session.connection().execute(delete(SearchText).where(among(SearchText.id, earlier), *unused))
    return len(ids)


def _add_entries(ids: Sequence[int]) -> None:
    texts: dict[bytes, dict[str, Any]] = {}

    def digest_of(field: str, kind: str | None, permission: str | None, text: str) -> bytes:
        digest = hashlib.sha256(f"{field}\n{kind}\n{permission}\n{text}".encode()).digest()[:16]
        texts[digest] = {"digest": digest, "field": field, "kind": kind, "permission": permission, "text": text}
        return digest

    query = select(_N.id, _N.kind, _N.permission, _N.subject, *FIELDS["to"]).where(among(_N.id, ids))
    mails = [
        (one, digest_of("to", None, None, fold(*to)), digest_of("subject", kind, permission, fold(subject)))
        for one, kind, permission, subject, *to in db.session.execute(query)
    ]
    insert_new(SearchText, list(texts.values()), SearchText.id)
    stored = select(SearchText.digest, SearchText.id).where(among(SearchText.digest, texts))
    id_of = dict(db.session.execute(stored).all())
    rows = [{"notification_id": one, "to_id": id_of[to], "subject_id": id_of[subject]} for one, to, subject in mails]
    insert_many(SearchEntry, rows)


def _ids(query: Any) -> Sequence[int]:
    return db.session.connection().scalars(query).all()


def _has_fts() -> bool:
    return db.engine.name == "sqlite" and sa.inspect(db.session.connection()).has_table(_FTS.name)
