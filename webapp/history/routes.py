"""The index reads that can lead to a filter's mail. They only say where to look, and may pass other mail too."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Select, false, select

from webapp.db import AnyRow, db
from webapp.db.bulk import among
from webapp.history.filters import STATUSES, Condition, Filter
from webapp.outbox import catalogue, lateness
from webapp.outbox.catalogue import FINISHED, FINISHED_STATUSES, Phrase, phrases_with
from webapp.outbox.models import AWAITS_RETRY, WAS_UNCONFIRMED, DeliveryEvent, Notification, Priority, Status
from webapp.outbox.verdicts import Verdict

_N = Notification
MOST_PHRASES = 2000
MOST_IN_RUNS = 20_000
Ids = Select[int]
PLACES = select(Phrase.anchor, Phrase.first_id, Phrase.last_id)
# Mail that was resent, and its resends.
_RESENT = select(_N.id).where(_N.chain_id.is_not(None)).order_by(_N.chain_id)


class Route(NamedTuple):
    """Index reads that between them pass every match."""

    own: list[Ids]
    shared: Sequence[Ids] = ()  # Pending or recent mail, which most routes must read.
    whole: bool = True  # If not, it passes only some: enough to show that there are many.


def possible(chosen: Filter) -> Iterator[Route]:
    statuses, pending = finished_statuses(chosen), pending_mail(chosen)
    by_kind_or_date = statuses and (chosen.kind or chosen.since or chosen.before)
    for column, value in equalities(chosen):
        if not (column is _N.status and by_kind_or_date):  # That route keeps to the status too.
            yield Route([by(column, value)])
    yield from _by_standing(chosen)
    if chosen.status in ("pending", "retrying"):
        yield Route(pending or [select(_N.id).where(false())])  # Only sent mail can have been late.
    if not statuses or chosen.recipient:
        return
    if by_kind_or_date:
        yield Route([_finished(chosen, status) for status in statuses], pending)
    for field in ("to", "subject", "late"):
        if getattr(chosen, field) and not (field == "late" and chosen.late == lateness.ON_TIME):
            yield _by_phrase(field, chosen, [recent_mail(), *pending])


def _by_standing(chosen: Filter) -> Iterator[Route]:
    """A verdict has no index of its own, but each that is rare comes from something that has."""
    reported = select(_N.id).where(_N.id.in_(select(DeliveryEvent.notification_id)))
    if chosen.status in ("bounced", "returned") or chosen.verdict in (Verdict.BOUNCED, Verdict.COMPLAINED):
        yield Route([reported])
    if chosen.status == "unconfirmed" or chosen.verdict == Verdict.UNCONFIRMED:
        yield Route([select(_N.id).where(WAS_UNCONFIRMED).order_by(_N.id.desc()), _RESENT])
    if chosen.status == "open":
        yield Route([by(_N.status, Status.FAILED), reported])
    if chosen.verdict in (Verdict.FAILED, Verdict.CANCELLED, Verdict.SKIPPED):
        yield Route([by(_N.status, chosen.verdict)])
    if chosen.verdict == Verdict.PENDING:
        yield Route(pending_by_verdict())


def equalities(chosen: Filter) -> list[tuple[Any, str]]:
    """Those that have an index in the order of ids, the likeliest to be rare first."""
    named = STATUSES[chosen.status].stored if chosen.status else ()
    status = named[0] if len(named) == 1 else None
    pairs = [(_N.recipient, chosen.recipient), (_N.topic, chosen.topic), (_N.cause, chosen.cause), (_N.status, status)]
    return [(column, value) for column, value in pairs if value]


def by(column: Any, value: str) -> Ids:
    # A range and its order, since with `=` PostgreSQL may read the table in the hope of meeting enough early.
    return select(_N.id).where(column.between(value, value)).order_by(column.desc(), _N.id.desc())


def _finished(chosen: Filter, status: Status) -> Ids:
    read = select(_N.id).where(FINISHED, _N.status == status, *chosen.within(_N.finished_at))
    if chosen.kind:  # Named twice for the same reason: only the index of kinds can then give this order.
        read = read.where(_N.kind.in_([chosen.kind] * 2)).order_by(_N.kind)
    return read.order_by(_N.finished_at)


def finished_statuses(chosen: Filter) -> list[Status]:
    """The statuses that a finished match can have."""
    choice = STATUSES[chosen.status] if chosen.status else None
    if choice and choice.finished is False:
        return []
    return [status for status in FINISHED_STATUSES if not choice or status in choice.stored]


def pending_mail(chosen: Filter) -> list[Ids]:
    if chosen.late or (chosen.status and STATUSES[chosen.status].finished):
        return []
    reads = {status: by(_N.status, status) for status in STATUSES["pending"].stored}
    if chosen.since or chosen.before:  # Scheduled mail's next attempt is at its due time, and that has an index.
        timed = _N.priority == int(Priority.SCHEDULED), *chosen.within(_N.next_attempt_at)
        reads[Status.SCHEDULED] = select(_N.id).where(*timed).order_by(_N.next_attempt_at)
    reads[Status.FAILED] = select(_N.id).where(AWAITS_RETRY).order_by(_N.id.desc())
    return [reads[status] for status in STATUSES[chosen.status or "pending"].stored]


def pending_by_verdict(*of_resent: Condition) -> list[Ids]:
    """Mail that has finished is pending too while its resend is."""
    return [*pending_mail(Filter()), _RESENT.where(*of_resent)]


def recent_mail() -> Ids:
    return select(_N.id).where(catalogue.finished_after(catalogue.mark())).order_by(_N.status, _N.finished_at)


def _by_phrase(field: str, chosen: Filter, shared: list[Ids]) -> Route:
    # A recipient's or a topic's phrase leads to all their mail, and any other to a few.
    most = MOST_PHRASES if field in catalogue.ANCHORS else MOST_IN_RUNS // 2
    phrases = db.session.connection().execute(PLACES.where(*phrases_of(field, chosen)).limit(most + 1)).all()
    whole = len(phrases) <= most and sum(map(len, _runs(phrases))) <= MOST_IN_RUNS
    return Route(reads_of(field, phrases if whole else phrases[: MOST_PHRASES // 5 + 1]), shared, whole)


def phrases_of(field: str, chosen: Filter) -> list[Condition]:
    """Those of this field that may stand for a match."""
    text = getattr(chosen, field)
    return [
        phrases_with(field, text) if text else Phrase.field == field,
        *([Phrase.kind == chosen.kind] if chosen.kind and field != "to" else []),
        *([Phrase.last_at >= chosen.since] if chosen.since else []),
        *([Phrase.first_at < chosen.before] if chosen.before else []),
    ]


def reads_of(field: str, phrases: Sequence[AnyRow]) -> list[Ids]:
    ids = {one for run in _runs(phrases) for one in run}
    if (column := catalogue.ANCHORS.get(field)) is None:
        return [select(_N.id).where(among(_N.id, ids))]
    anchored = select(_N.id).where(among(column, {row.anchor for row in phrases}), column.is_not(None))
    return [anchored.order_by(column)] + ([select(_N.id).where(among(_N.id, ids))] if ids else [])


def _runs(phrases: Sequence[AnyRow]) -> list[range]:
    return [range(first, last + 1) for anchor, first, last in phrases if anchor.startswith(catalogue.BY_ID)]
