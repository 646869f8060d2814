"""Finding a filter's mail quickly among a million.

Neither database can tell how rare a word or a mix of filters is, so the index is chosen here, by trying each that
could serve. The filter's own conditions always decide what matches; an index only says where to look.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, and_, case, desc, false, func, select, true, union_all

from webapp.accounts.permissions import Actor
from webapp.db import AnyRow, db
from webapp.db.bulk import among
from webapp.evidence.filters import STATUSES, Condition, Filter
from webapp.outbox import catalogue
from webapp.outbox.catalogue import FINISHED, FINISHED_STATUSES, Phrase, phrases_with
from webapp.outbox.models import AWAITS_RETRY, Note, Notification, Status

_N = Notification
MOST = 10_000
MOST_PHRASES = 400
Ids = Select[int]
_PLACES = select(Phrase.anchor, Phrase.first_id, Phrase.last_id)


@dataclass(frozen=True)
class Found:
    """`conditions` select every match, and are quick in the order of ids."""

    conditions: list[Condition]
    count: int
    more: bool  # There are more than `count`.

    def __str__(self) -> str:
        return f"{self.count:,}{'+' if self.more else ''}"


class _Route(NamedTuple):
    """Index reads that between them pass every match."""

    own: list[Ids]
    shared: Sequence[Ids] = ()  # Pending or recent mail, which most routes must read.
    whole: bool = True  # If not, it passes only some: enough to show that there are many.


def find(chosen: Filter, actor: Actor) -> Found:
    # A bitmap scan or a sort reads every match before it gives the first, and a sort lets another index be taken.
    # A sort that cannot be avoided then looks so dear that it would be compiled.
    _tell_postgresql(enable_bitmapscan="off", enable_sort="off", jit="off")
    found = _by_best_route(chosen, _opaque(actor, chosen))
    _tell_postgresql(enable_sort="on")
    return found


def newest(text: str, actor: Actor, most: int) -> list[int]:
    """The newest mail with the text in its name, address or subject. It counts nothing, so a common word is cheap."""
    choices = {"to": Filter(to=text), "subject": Filter(subject=text)}
    either = _opaque(actor, *choices.values())
    pending = (select(read.where(either).limit(most).subquery()) for read in _pending(Filter()))
    ids = _highest([_recent().where(either).order_by(None), *pending], most)
    last_catalogued = catalogue.last_id()
    for field, chosen in choices.items():
        floor = ids[-1] if len(ids) == most else 0
        if floor < last_catalogued:
            ids = sorted({*ids, *_newest_catalogued(field, chosen, actor, floor, most)}, reverse=True)[:most]
    return ids


def _tell_postgresql(**settings: str) -> None:
    """Until the transaction ends."""
    if db.engine.name == "postgresql":
        db.session.execute(select(*(func.set_config(name, value, True) for name, value in settings.items())))


def _by_best_route(chosen: Filter, matches: Condition) -> Found:
    routes = list(_routes(chosen)) or [_Route([select(_N.id).order_by(_N.id.desc())])]
    for route in sorted(routes, key=_cost) if len(routes) > 1 else routes:
        most = MOST if route.whole else MOST // 10
        reads = [read.where(matches) for read in (*route.own, *route.shared)]
        read = db.session.connection().scalars(_read(reads, most)).all()
        ids = set(read)
        if len(ids) <= most < len(read):  # Two reads passed the same mail.
            ids = set(db.session.connection().scalars(_read(reads, most * len(reads))))
        if len(ids) > most:
            return Found([matches, *_bounds(chosen, matches)], most, more=True)
        if route.whole:
            return Found([among(_N.id, sorted(ids))], len(ids), more=False)
        if len(ids) > (some := MOST // 50):  # Enough for a page to fill soon, and the routes that are left are long.
            return Found([matches, *_bounds(chosen, matches)], some, more=True)
    count = _count([select(_N.id).where(matches)], MOST)
    return Found([matches], min(count, MOST), more=count > MOST)


def _newest_catalogued(field: str, chosen: Filter, actor: Actor, floor: int, most: int) -> list[int]:
    """Ids up to the floor may be left out."""
    query = _PLACES.where(Phrase.last_id > floor, phrases_with(field, getattr(chosen, field)))
    if not (phrases := db.session.execute(query.order_by(Phrase.last_id.desc()).limit(most + 1)).all()):
        return []
    matches = _opaque(actor, chosen)
    ids = _highest([read.where(matches).order_by(None) for read in _reads_of(field, phrases[:most])], most)
    if len(phrases) <= most or (len(ids) == most and ids[-1] >= phrases[most].last_id):
        return ids
    # The newest phrases stood for mail that is hidden or gone.
    rest = select(_N.id).where(*find(chosen, actor).conditions)
    return list(db.session.scalars(rest.order_by(_N.id.desc()).limit(most)))


def _highest(reads: Sequence[Ids], most: int) -> list[int]:
    found = _unindexed(union_all(*reads).subquery().c.id)
    return list(db.session.scalars(select(found.label("id")).distinct().order_by(desc("id")).limit(most)))


def _opaque(actor: Actor, *any_of: Filter) -> Condition:
    """Inside CASE, no planner can take a condition for an index of its own choosing."""
    return case(*((and_(*chosen.conditions(actor)), true()) for chosen in any_of), else_=false())


def _routes(chosen: Filter) -> Iterator[_Route]:
    statuses, pending = _statuses(chosen), _pending(chosen)
    by_kind_or_date = statuses and (chosen.kind or chosen.since or chosen.before)
    for column, value in _equalities(chosen):
        if not (column is _N.status and by_kind_or_date):  # That route keeps to the status too.
            yield _Route([_by(column, value)])
    if chosen.status in ("bounced", "returned"):
        yield _Route([select(_N.id).where(_N.id.in_(select(Note.notification_id).where(Note.kind == "bounce")))])
    if chosen.status in ("pending", "retrying"):
        yield _Route(pending)
    if not statuses or chosen.recipient:
        return
    if by_kind_or_date:
        yield _Route([_finished(chosen, status) for status in statuses], pending)
    for field, text in (("to", chosen.to), ("subject", chosen.subject)):
        if text:
            yield _by_phrase(field, text, [_recent(), *pending])


def _equalities(chosen: Filter) -> list[tuple[Any, str]]:
    """Those that have an index in the order of ids, the likeliest to be rare first."""
    named = STATUSES[chosen.status].stored if chosen.status else ()
    status = named[0] if len(named) == 1 else None
    pairs = [(_N.recipient, chosen.recipient), (_N.topic, chosen.topic), (_N.cause, chosen.cause), (_N.status, status)]
    return [(column, value) for column, value in pairs if value]


def _by(column: Any, value: str) -> Ids:
    # A range and its order, since with `=` PostgreSQL may read the table in the hope of meeting enough early.
    return select(_N.id).where(column.between(value, value)).order_by(column.desc(), _N.id.desc())


def _finished(chosen: Filter, status: Status) -> Ids:
    read = select(_N.id).where(FINISHED, _N.status == status, *chosen.within(_N.finished_at))
    if chosen.kind:  # Named twice for the same reason: only the index of kinds can then give this order.
        read = read.where(_N.kind.in_([chosen.kind] * 2)).order_by(_N.kind)
    return read.order_by(_N.finished_at)


def _statuses(chosen: Filter) -> list[Status]:
    """The statuses that a finished match can have."""
    choice = STATUSES[chosen.status] if chosen.status else None
    if choice and choice.finished is False:
        return []
    return [status for status in FINISHED_STATUSES if not choice or status in choice.stored]


def _pending(chosen: Filter) -> list[Ids]:
    if chosen.late or (chosen.status and STATUSES[chosen.status].finished):
        return []
    reads = {status: _by(_N.status, status) for status in STATUSES["pending"].stored}
    reads[Status.FAILED] = select(_N.id).where(AWAITS_RETRY).order_by(_N.id.desc())
    return [reads[status] for status in STATUSES[chosen.status or "pending"].stored]


def _recent() -> Ids:
    return select(_N.id).where(catalogue.finished_after(catalogue.mark())).order_by(_N.status, _N.finished_at)


def _by_phrase(field: str, text: str, shared: list[Ids]) -> _Route:
    phrases = db.session.execute(_PLACES.where(phrases_with(field, text)).limit(MOST_PHRASES + 1)).all()
    return _Route(_reads_of(field, phrases), shared, whole=len(phrases) <= MOST_PHRASES)


def _reads_of(field: str, phrases: Sequence[AnyRow]) -> list[Ids]:
    runs = [row for row in phrases if row.anchor.startswith(catalogue.BY_ID)]
    ids = {one for run in runs for one in range(run.first_id, run.last_id + 1)}
    column = catalogue.ANCHORS[field]
    anchored = select(_N.id).where(among(column, {row.anchor for row in phrases}), column.is_not(None))
    return [anchored.order_by(column)] + ([select(_N.id).where(among(_N.id, ids))] if ids else [])


def _cost(route: _Route) -> int:
    return _count(route.own, 2 * MOST) + bool(route.shared) * MOST // 2 if route.whole else 2 * MOST


def _read(reads: Sequence[Ids], most: int) -> Any:
    """One statement, so that no mail is missed as it moves from pending to finished."""
    return union_all(*(select(read.limit(most + 1).subquery()) for read in reads)).limit(most + 1)


def _count(reads: Sequence[Ids], most: int) -> int:
    return db.session.scalar(select(func.count()).select_from(_read(reads, most).subquery())) or 0


def _bounds(chosen: Filter, matches: Condition) -> list[Condition]:
    """Many match, so a page soon fills: but only between the first and the last of them."""
    found: list[Condition] = []
    for column, value in _equalities(chosen)[:1]:
        last = _by(column, value).limit(1)
        first = last.order_by(None).order_by(column, _N.id)
        found += [column == value, _between([db.session.scalar(first), db.session.scalar(last)])]
    if chosen.status == "pending":
        found.append(_between(_ends(_pending(chosen))))
    elif _statuses(chosen) and (chosen.since or chosen.before or chosen.kind or chosen.subject):
        live = _ends([read.where(matches) for read in (_recent(), *_pending(chosen))])
        found.append(_between([*live, *_catalogued(chosen)]))
    return found


def _ends(reads: Sequence[Ids]) -> Sequence[int | None]:
    ids = _unindexed(union_all(*(read.order_by(None) for read in reads)).subquery().c.id)
    return db.session.execute(select(func.min(ids), func.max(ids))).one()


def _unindexed(ids: ColumnElement[int]) -> ColumnElement[int]:
    """Or the planner may read the whole table in the order of ids, to spare itself the sorting."""
    return ids + 0


def _between(ends: Sequence[int | None]) -> Condition:
    known = [end for end in ends if end is not None]
    return _N.id.between(min(known, default=0), max(known, default=0))


def _catalogued(chosen: Filter) -> Sequence[int | None]:
    kinds = and_(Phrase.field == "kind", *([Phrase.text == chosen.kind] if chosen.kind else []))
    query = select(func.min(Phrase.first_id), func.max(Phrase.last_id))
    query = query.where(phrases_with("subject", chosen.subject) if chosen.subject else kinds)
    query = query.where(Phrase.last_at >= chosen.since) if chosen.since else query
    query = query.where(Phrase.first_at < chosen.before) if chosen.before else query
    return db.session.execute(query).one()
