"""Whether mail may leave now, and how much: the switches, the pause and the sending limits of all workers."""

from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import func, select, update
from sqlalchemy.orm import Mapped, mapped_column

from webapp.db import AnyRow, Base, db
from webapp.outbox.models import Attempt, Notification, Status
from webapp.settings import Site
from webapp.transports.base import Cause, Result
from webapp.words import plural

_PROBE_SECONDS = (15, 30, 60, 120, 300)
_UNLIMITED = 10**9
_HELD_FOR = timedelta(minutes=2)  # What a dead worker held must not use up the limit until it is recovered.


class Gate(Base):
    __tablename__ = "gate"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    paused_at: Mapped[datetime | None]
    cause: Mapped[str | None]
    detail: Mapped[str | None]
    probe_at: Mapped[datetime | None]  # Empty in a pause that only a person may end.
    probes: Mapped[int] = mapped_column(default=0)


class Hold(NamedTuple):
    """One reason why due mail waits."""

    code: str
    message: str

    @property
    def mended_at(self) -> str:
        """The section of Settings."""
        return {"no_url": "site", "no_server": "server", "paused": "server"}.get(self.code, "sending")


NO_SERVER = Hold("no_server", "No mail server is configured, so mail waits. Set SMTP_URL and restart.")
MAILER_OFF = Hold("mailer_off", "The mailer is switched off in Settings, so mail waits.")
NO_SENDER = Hold("no_sender", "There is no sender address, so mail waits. Set one in Settings.")
NO_URL = Hold("no_url", "The site's address is unknown, so mail that needs a link waits. Set it in Settings.")
_READ = select(Gate.__table__).where(Gate.paused_at.is_not(None))


def missing(site: Site) -> list[Hold]:
    """What must be set up before any mail can go."""
    needs = {NO_SERVER: site.config.mail_server, MAILER_OFF: site.settings.mailer_on, NO_SENDER: site.sender}
    return [hold for hold, met in needs.items() if not met]


def holds(site: Site, now: datetime) -> list[Hold]:
    """Every reason why mail waits now, for the pages and commands to show."""
    found = missing(site) + ([] if site.url else [NO_URL])
    if paused := pause_state():
        ending = "It resumes by itself once the server accepts mail." if paused.probe_at else "Resume it in Settings."
        found.append(Hold("paused", f"Sending is paused ({paused.cause}): {paused.detail.rstrip('.')}. {ending}"))
    for period, limit, left in _limits(site, now):
        if left <= 0:
            found.append(
                Hold(f"{period}_limit", f"The limit of {plural(limit, 'mail')} a {period} is reached, so mail waits.")
            )
    return found


def is_limited(site: Site) -> bool:
    return bool(site.settings.limit_per_minute or site.settings.limit_per_day)


def allowance(site: Site, now: datetime) -> int:
    """How many more may be claimed. Exact only while the gate's row is locked."""
    return max(0, min((left for _, _, left in _limits(site, now)), default=_UNLIMITED))


def pause_state() -> AnyRow | None:
    return db.session.execute(_READ).first()


def pause(result: Result, now: datetime) -> None:
    first_probe = now + timedelta(seconds=_PROBE_SECONDS[0])
    db.session.execute(update(Gate).where(Gate.paused_at.is_(None)).values(paused_at=now, probe_at=first_probe))
    fault = {"cause": result.cause or Cause.UNREACHABLE, "detail": result.detail}
    db.session.execute(update(Gate).where(Gate.probe_at.is_not(None)).values(fault))


def pause_by_hand(cause: str, detail: str, now: datetime) -> None:
    db.session.execute(update(Gate).values(paused_at=now, probe_at=None, cause=cause, detail=detail))


def resume(*, by_hand: bool = False) -> None:
    statement = update(Gate).values(paused_at=None, probe_at=None, cause=None, detail=None, probes=0)
    db.session.execute(statement if by_hand else statement.where(Gate.probe_at.is_not(None)))


def probe_soon(now: datetime) -> None:
    """A person has asked for mail to go, and may just have mended the fault."""
    db.session.execute(update(Gate).where(Gate.probe_at > now).values(probe_at=now))


def take_probe(paused: AnyRow, now: datetime) -> bool:
    """Become the one worker that probes this time."""
    wait = timedelta(seconds=_PROBE_SECONDS[min(paused.probes + 1, len(_PROBE_SECONDS) - 1)])
    statement = update(Gate).where(Gate.probe_at <= now).values(probe_at=now + wait, probes=Gate.probes + 1)
    return db.session.execute(statement.returning(Gate.id)).first() is not None


def _limits(site: Site, now: datetime) -> list[tuple[str, int, int]]:
    periods = (
        ("minute", site.settings.limit_per_minute, timedelta(minutes=1)),
        ("day", site.settings.limit_per_day, timedelta(days=1)),
    )
    return [(period, limit, limit - _used_since(now - span)) for period, limit, span in periods if limit]


def _used_since(start: datetime) -> int:
    """Attempts made, and mail that workers hold. One statement, so none is missed on its way between the two."""
    made = select(func.count()).where(Attempt.at > start).scalar_subquery()
    lately = Notification.claimed_at > start - _HELD_FOR
    held = select(func.count()).where(Notification.status == Status.PROCESSING, lately).scalar_subquery()
    return int(db.session.scalar(select(made + held)) or 0)
