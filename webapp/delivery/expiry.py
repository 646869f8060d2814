"""Settling mail that has expired before it could go."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from time import monotonic

from sqlalchemy import func, select, update

from webapp import clock
from webapp.db import AnyRow, db
from webapp.db.bulk import among
from webapp.delivery.expiry_causes import COLUMNS, Causes
from webapp.outbox import checks, states
from webapp.outbox.checks import Finding
from webapp.outbox.kinds import Content, Stop
from webapp.outbox.models import EXPIRED, MAY_EXPIRE, Notification, Status
from webapp.settings import Site

_N = Notification.__table__.c
FIRST_TIME = select(func.min(_N.expires_at)).where(MAY_EXPIRE).scalar_subquery()
_CHUNK = 500


def settle(site: Site, seconds: float = math.inf) -> int:
    """Stop the waiting mail that has expired, whatever holds its account back, and commit. Gives its number."""
    settled, give_up = 0, monotonic() + seconds
    while (first := db.session.scalar(select(FIRST_TIME))) and first <= (now := clock.now()):
        expired = (MAY_EXPIRE, _N.expires_at <= now)
        # A person's earlier reminders come before the last, which then stands for all of them.
        query = select(*COLUMNS).where(*expired).order_by(_N.expires_at, _N.next_attempt_at).limit(_CHUNK)
        rows = db.session.execute(query.with_for_update(skip_locked=True)).all()
        found = checks.foresee(rows, site)
        alike = defaultdict(list)
        for one, finding in (found | _unsent(rows, found, site)).items():
            # If its check does not stop it, its expiry was out of date, or the check raised and an attempt will say so.
            later = finding.expires_at if isinstance(finding, Content) else None
            values = states.stopped(finding, now) if isinstance(finding, Stop) else {"expires_at": later}
            alike[tuple(values.items())].append(one)
        for columns, ids in alike.items():
            # SQLite locks no row on reading it, so having expired is asked again.
            statement = update(_N.id.table).where(among(_N.id, ids), *expired).values(dict(columns))
            settled += db.session.scalars(statement.returning(_N.status)).all().count(Status.CANCELLED)
        db.session.commit()
        if len(rows) < _CHUNK or monotonic() > give_up:
            break
    return settled


def with_causes(found: dict[int, Finding], site: Site) -> dict[int, Finding]:
    """The findings of a check of claimed mail, in which mail that has expired unsent says what held it back."""
    if not (stopped := [one for one, finding in found.items() if isinstance(finding, Stop)]):
        return found
    rows = db.session.execute(select(*COLUMNS).where(among(_N.id, stopped), _N.expires_at <= clock.now())).all()
    return found | _unsent(rows, found, site)


def _unsent(expired: Sequence[AnyRow], found: Mapping[int, Finding], site: Site) -> dict[int, Finding]:
    """Those that only time has stopped: a moment before they expired, their check would have let them go."""
    by_expiry, stops = defaultdict(list), {}
    for row in expired:
        if isinstance(stop := found[row.id], Stop) and stop.status == Status.CANCELLED and stop.cause != "superseded":
            by_expiry[row.expires_at].append(row)
            stops[row.id] = stop
    unsent = []
    for expires_at, rows in by_expiry.items():
        with clock.stopped_at(expires_at - timedelta.resolution):
            then = checks.foresee(rows, site)
        unsent += [row for row in rows if isinstance(then[row.id], Content)]
    if not unsent:
        return {}
    causes = Causes(unsent, site)
    return {
        row.id: Stop(f"It expired because {causes.of(row)} {stops[row.id].reason}", cause=EXPIRED) for row in unsent
    }
