"""What held back a mail that expired unsent, from the evidence that is left when it is found."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import cache

from sqlalchemy import func, select
from sqlalchemy.orm import Mapped, mapped_column

from webapp import clock, settings
from webapp.audit import AuditEntry
from webapp.db import AnyRow, Base, db
from webapp.db.bulk import among, upsert
from webapp.delivery import limits
from webapp.delivery.routing import MAILER_OFF, NO_SENDER, NO_URL, Routing
from webapp.outbox import due, pauses, senders
from webapp.outbox.kinds import ROW_COLUMNS
from webapp.outbox.models import Attempt, Note, Notification
from webapp.settings import Site
from webapp.transports.accounts import DEFAULT
from webapp.words import plural

_N = Notification.__table__.c
COLUMNS = (*ROW_COLUMNS, _N.expires_at, _N.next_attempt_at, _N.needs_link)
# A worker takes due mail, and settles expired mail, well within this time.
_PROMPTLY = timedelta(seconds=75)
_OF_SETTINGS = {
    MAILER_OFF.code: "The mailer was switched off in Settings.",
    NO_SENDER.code: "There was no sender address.",
    NO_URL.code: "The site's address was unknown, and it needed a link.",
}
_Holds = dict[tuple[str, str], str]  # By account and code, in words.


class SeenHold(Base):
    """When a run last left mail waiting for this reason. A pause or a setting leaves no other trace once it ends."""

    __tablename__ = "seen_holds"

    account: Mapped[str] = mapped_column(primary_key=True)  # Or `pauses.EVERYTHING`.
    code: Mapped[str] = mapped_column(primary_key=True)
    text: Mapped[str]
    at: Mapped[datetime]


def note_holds() -> None:
    """Joins the caller's transaction."""
    for (account, code), text in _holds(Routing(settings.site(), now := clock.now())).items():
        seen = {"text": text, "at": now}
        insert = upsert(SeenHold).values(account=account, code=code, **seen)
        db.session.execute(insert.on_conflict_do_update(index_elements=["account", "code"], set_=seen))


class Causes:
    """For some expired mails, which were read with `COLUMNS`."""

    def __init__(self, mails: Sequence[AnyRow], site: Site) -> None:
        self._routing, self._settings = Routing(site, clock.now()), site.settings
        ids = [mail.id for mail in mails]
        self._sender_of = dict(
            db.session.execute(select(_N.id, senders.id_of_notification()).where(among(_N.id, ids))).all()
        )
        interrupted = select(Note.notification_id).where(among(Note.notification_id, ids), Note.kind == "interrupted")
        self._interrupted = set(db.session.scalars(interrupted))
        self._seen = db.session.execute(select(SeenHold.__table__).order_by(SeenHold.at.desc())).all()
        self._holds = _holds(self._routing)
        saved = select(AuditEntry.at).where(AuditEntry.action == "settings changed").order_by(AuditEntry.id.desc())
        self._settings_changed_at = db.session.scalar(saved.limit(1))
        # Thousands of mails share an account and an expiry.
        self._at_expiry, self._attempts = cache(self._holds_at), cache(_attempts)

    def of(self, mail: AnyRow) -> str:
        """One or more sentences, of which the first follows "because"."""
        found = list(self._own(mail))
        # Nothing else can have held back mail whose retry had not come yet.
        if not mail.next_attempt_at or mail.next_attempt_at < mail.expires_at:
            found += self._held_by(mail, is_explained=bool(found))
        is_made_late = mail.created_at > mail.expires_at  # By a background job, for a change that came in time.
        text = " ".join(found or ["No worker prepared it in time." if is_made_late else "It fell due too late."])
        return text[0].lower() + text[1:]

    def _own(self, mail: AnyRow) -> Iterator[str]:
        if mail.unconfirmed:
            yield "An attempt got no reply, so a copy may have arrived, and it was waiting for its retry."
        elif mail.attempts_used and mail.cause:
            yield f"Its last attempt failed ({mail.cause}), and it was waiting for a retry."
        if mail.id in self._interrupted:
            yield "A worker stopped while holding it."

    def _held_by(self, mail: AnyRow, *, is_explained: bool) -> list[str]:
        sender_id, routing = self._sender_of[mail.id], self._routing
        account = routing.account_of(sender_id, may_fall_back=not mail.unconfirmed)
        spared = {NO_URL.code: not mail.needs_link, NO_SENDER.code: sender_id != senders.SITE}

        def its_own(holds: _Holds) -> list[str]:
            return [
                text
                for (which, code), text in holds.items()
                if which in (account, pauses.EVERYTHING) and not spared.get(code)
            ]

        found = its_own(self._at_expiry(account, mail.expires_at))
        is_timed = mail.priority in due.TIMED
        if is_timed and self._settings.profile == "manual":
            found.append("The operating profile was manual, and the task was not run in time.")
        if found:
            return found
        seen = [one for one in self._seen if mail.due_at <= one.at < mail.expires_at]
        found = its_own({(one.account, one.code): one.text for one in seen})
        if (
            is_timed
            and not self._settings.continue_full_batches
            and self._attempts(account, mail.due_at, mail.expires_at)
        ):
            found.append(f"The task took only a batch of {self._settings.event_batch:,} in each interval.")
        elif found and routing.now > mail.expires_at + _PROMPTLY:
            found.append("Later no worker was running.")
        return found if found or is_explained else [self._with_no_hold(mail, account)]

    def _with_no_hold(self, mail: AnyRow, account: str) -> str:
        if mail.cause and not mail.requested_by:  # A refusal that pauses the account uses no attempt.
            return f"Sending was paused ({mail.cause})."
        if self._attempts(account, mail.expires_at - _PROMPTLY, mail.expires_at):
            return "Other mail was ahead of it in the queue."
        return (
            "No worker was running."
            if self._routing.now > mail.due_at + _PROMPTLY
            else "It fell due only moments before."
        )

    def _holds_at(self, account: str, moment: datetime) -> _Holds:
        """Those of the present holds that had begun by then, and the limits that attempts had used up by then."""
        routing, found = self._routing, {}
        for (which, code), text in self._holds.items():
            began = self._settings_changed_at if code in _OF_SETTINGS else None
            if code == "paused":
                began = routing.pauses[which].paused_at
            if not (code.endswith("_limit") or (began and began > moment)):
                found[which, code] = text
        for period, most, span in routing.limits_set(account) if account in routing.accounts else ():
            usable = most - limits.kept_for_immediate(period, most)
            # A minute's room comes free and is taken again in bursts, so two moments are looked at.
            ends = (moment, moment - _PROMPTLY / 5)
            if any(self._attempts(account, end - span, end, period) >= usable for end in ends):
                found[account, f"{period}_limit"] = _limit_reached(period, most, _by(account, routing))
        return found


def _holds(routing: Routing) -> _Holds:
    found = {}
    for hold in routing.holds():
        account, by = hold.account or pauses.EVERYTHING, _by(hold.account, routing)
        text = _OF_SETTINGS.get(hold.code, hold.message)
        if hold.code == "paused":
            paused = routing.pauses[account]
            text = f"Sending{by} was paused ({paused.cause}): {paused.detail.rstrip('.')}."
        elif hold.code == "no_server":
            text = "No mail server was configured." if account == DEFAULT else f"The account {account} was not set up."
        elif hold.code.endswith("_limit"):
            period = hold.code.removesuffix("_limit")
            text = _limit_reached(
                period, next(most for one, most, _ in routing.limits_set(account) if one == period), by
            )
        found[account, hold.code] = text
    return found


def _by(account: str | None, routing: Routing) -> str:
    return f" by the account {account}" if account and list(routing.accounts) != [DEFAULT] else ""


def _limit_reached(period: str, most: int, by: str) -> str:
    return f"The limit of {plural(most, 'mail')} a {period}{by} was reached."


def _attempts(account: str, after: datetime, until: datetime, period: str = "minute") -> int:
    made = select(func.count()).where(Attempt.at > after, Attempt.at <= until, Attempt.account == account)
    return db.session.scalar(made.where(limits.counted(period))) or 0
