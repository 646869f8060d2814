"""Finding a filter's mail quickly among a million.

Neither database can tell how rare a word or a mix of filters is, so the index is chosen here, by trying each that
could serve. The filter's own conditions always decide what matches; an index only says where to look.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, and_, case, desc, false, func, literal, select, true, union_all

from webapp.accounts.permissions import Actor
from webapp.db import db
from webapp.db.bulk import among
from webapp.history import routes
from webapp.history.filters import Condition, Filter
from webapp.history.routes import Ids
from webapp.outbox import catalogue
from webapp.outbox.catalogue import Phrase, phrases_with
from webapp.outbox.models import Notification
from webapp.outbox.verdicts import Verdict

_N = Notification
MOST = 10_000  # Counting stops here.


@dataclass(frozen=True)
class Found:
    """`conditions` select every match, and are quick in the order of ids."""

    conditions: list[Condition]
    count: int
    more: bool  # There are more than `count`.

    def __str__(self) -> str:
        return f"{self.count:,}{'+' if self.more else ''}"


def find(chosen: Filter, actor: Actor, counting_to: int = MOST) -> Found:
    # A bitmap scan or a sort reads every match before it gives the first, and a sort lets another index be taken.
    # A sort that cannot be avoided then looks so dear that it would be compiled.
    _tell_postgresql(enable_bitmapscan="off", enable_sort="off", jit="off")
    found = _by_best_route(chosen, _opaque(actor, chosen), counting_to)
    _tell_postgresql(enable_sort="on")
    return found


def newest(text: str, actor: Actor, most: int) -> list[int]:
    """The newest mail with the text in its name, address or subject. It counts nothing, so a common word is cheap."""
    choices = {"to": Filter(to=text), "subject": Filter(subject=text)}
    either = _opaque(actor, *choices.values())
    pending = (select(read.where(either).limit(most).subquery()) for read in routes.pending_mail(Filter()))
    ids = _highest([routes.recent_mail().where(either).order_by(None), *pending], most)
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


def _by_best_route(chosen: Filter, matches: Condition, counting_to: int) -> Found:
    choices = list(routes.possible(chosen)) or [routes.Route([select(_N.id).order_by(_N.id.desc())])]
    costs = [_cost(route) for route in choices] if len(choices) > 1 else [0]
    for cost, route in sorted(zip(costs, choices, strict=True), key=lambda pair: pair[0]):
        most = counting_to if route.whole and cost < MOST else MOST // 10  # A long route is not read just to count.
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
    count = _count([select(_N.id).where(matches)], counting_to)
    return Found([matches], min(count, counting_to), more=count > counting_to)


def _newest_catalogued(field: str, chosen: Filter, actor: Actor, floor: int, most: int) -> list[int]:
    """Ids up to the floor may be left out."""
    query = routes.PLACES.where(Phrase.last_id > floor, phrases_with(field, getattr(chosen, field)))
    if not (phrases := db.session.execute(query.order_by(Phrase.last_id.desc()).limit(most + 1)).all()):
        return []
    matches = _opaque(actor, chosen)
    ids = _highest([read.where(matches).order_by(None) for read in routes.reads_of(field, phrases[:most])], most)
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


def _cost(route: routes.Route) -> int:
    entries = [read.with_only_columns(literal(0), maintain_column_froms=True) for read in route.own]  # The index alone.
    return _count(entries, 2 * MOST) + bool(route.shared) * MOST // 2 if route.whole else 2 * MOST


def _read(reads: Sequence[Ids], most: int) -> Any:
    """One statement, so that no mail is missed as it moves from pending to finished."""
    return union_all(*(select(read.limit(most + 1).subquery()) for read in reads)).limit(most + 1)


def _count(reads: Sequence[Ids], most: int) -> int:
    return db.session.scalar(select(func.count()).select_from(_read(reads, most).subquery())) or 0


def _bounds(chosen: Filter, matches: Condition) -> list[Condition]:
    """Many match, so a page soon fills: but only between the first and the last of them."""
    found: list[Condition] = []
    for column, value in routes.equalities(chosen)[:1]:
        last = routes.by(column, value).limit(1)
        first = last.order_by(None).order_by(column, _N.id)
        found += [column == value, _between([db.session.scalar(first), db.session.scalar(last)])]
    if chosen.status == "pending":
        found.append(_between(_ends(routes.pending_mail(chosen))))
    elif chosen.verdict == Verdict.PENDING:
        found.append(_between(_ends(routes.pending_by_verdict(matches))))
    elif routes.finished_statuses(chosen) and (chosen.since or chosen.before or chosen.kind or chosen.subject):
        live = [read.where(matches) for read in (routes.recent_mail(), *routes.pending_mail(chosen))]
        low, high = _catalogued(chosen)
        beyond = [true()] if low is None else [_N.id < low, _N.id > high]
        found.append(_between([low, high, *_ends([read.where(side) for read in live for side in beyond])]))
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
    ends = select(func.min(Phrase.first_id), func.max(Phrase.last_id))
    return db.session.execute(ends.where(*routes.phrases_of("subject" if chosen.subject else "kind", chosen))).one()
