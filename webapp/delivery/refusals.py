"""Telling by its behaviour whether an account is at fault, since a server that has blocked one may say anything.

A run of like refusals, with no mail accepted between them, pauses the account and gives those mails their attempts
back. An account that accepts a mail straight after refusing another is sound, and such refusals are judged as usual.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from time import monotonic

from sqlalchemy import exists, select, update

from webapp.db import AnyRow, db
from webapp.db.bulk import among
from webapp.delivery.messages import OutgoingMessage
from webapp.outbox import pauses, replies, states, suppressions, verdicts
from webapp.outbox.models import Attempt, Notification, Outcome, Status
from webapp.transports.base import Cause, Disposition, Result
from webapp.transports.causes import LINE_CODES

SHORTEST_RUN = 5  # In addresses.
_RUN_ABOUT_MAILBOXES = 10  # Real lists have a few dead addresses in a row.
_ABOUT_MAILBOXES = (Cause.UNKNOWN_MAILBOX, Cause.MAILBOX_FULL)
_LONGEST_RUN = timedelta(days=1)
_STRAIGHT_AFTER_SECONDS = 10  # Less than the shortest wait for a probe, during which a block may end.
_SOUND_FOR = timedelta(minutes=10)
_IN_FLIGHT = timedelta(seconds=5)
_A, _N = Attempt.__table__.c, Notification.__table__.c
_EARLIER = Attempt.__table__.alias("earlier").c


def signature(result: Result) -> str | None:
    """What like refusals share, whatever ids and addresses they quote. None unless the provider refused the mail."""
    if result.disposition not in (Disposition.TEMPORARY, Disposition.PERMANENT):
        return None
    code, enhanced = LINE_CODES.findall(result.detail)[0]
    return f"{code} {enhanced} {result.cause}" if code else None


class Recent:
    """One pool's latest refusals. Only a process itself can tell exactly which mail began after which had ended."""

    def __init__(self) -> None:
        self._at: dict[str, float] = {}
        self.in_a_row = 0

    def before_now(self) -> frozenset[str]:
        if self._at:
            since = monotonic() - _STRAIGHT_AFTER_SECONDS
            self._at = {refusal: at for refusal, at in self._at.items() if at > since}
        return frozenset(self._at)

    def add(self, message: OutgoingMessage, result: Result, behind_it: Sequence[OutgoingMessage]) -> None:
        if result.disposition is Disposition.ACCEPTED:
            self.in_a_row = 0
            if message.mail.cause == Cause.BLOCKED:  # What was refused before goes now, so a block has ended.
                self._at.clear()
            if message.after_refusals:
                message.after_refusals = message.after_refusals.intersection(self._at)
        elif refusal := signature(result):
            self.in_a_row += 1
            self._at[refusal] = monotonic()
            for following in behind_it:
                following.after_refusals |= {refusal}


def in_doubt(attempted: Sequence[tuple[OutgoingMessage, Result]], now: datetime) -> dict[OutgoingMessage, str]:
    """The signature of each refusal that may be its account's fault. Notes first which accounts have proved sound."""
    proofs: dict[str, frozenset[str]] = {}
    refused = {}
    for message, result in attempted:
        if result.disposition is Disposition.ACCEPTED:
            if message.after_refusals or message.mail.cause == Cause.BLOCKED:
                proofs[message.account] = message.after_refusals
        # BCC copies share one address, and a mail that is refused as it was before says nothing new.
        elif not message.mail.copy_of_id and message.mail.cause != result.cause and (refusal := signature(result)):
            refused[message] = refusal
    for account, despite in proofs.items():
        pauses.note_sound(account, despite, now)
        pauses.resume(account, pauses.AccountState.cause == Cause.BLOCKED)
    state = pauses.AccountState.__table__
    proved = db.session.execute(select(state).where(state.c.sound_at > now - _SOUND_FOR)).all() if refused else []
    return {
        message: refusal
        for message, refusal in refused.items()
        if not any(_vouches(proof, message, refusal) for proof in proved)
    }


def judge(suspect: Mapping[OutgoingMessage, str], now: datetime) -> None:
    """Pause the account of each of these refusals that belongs to a run. Their attempts must be written."""
    alike = defaultdict(list)
    for message, refusal in suspect.items():
        alike[message.account, refusal].append(message)
    for (account, refusal), messages in sorted(alike.items(), key=lambda each: each[0]):
        mail, result = messages[-1].mail, messages[-1].outcome
        assert isinstance(result, Result)
        if run := _run_of(account, refusal, result, now):
            detail = replies.for_anyone(result.detail, result.cause, mail.id, mail.permission)
            fault = Result(Disposition.ACCOUNT, detail, Cause.BLOCKED)
            pauses.pause(account, fault, now, probed=any(message.is_probe for message in messages))
            _give_back([attempt for attempt in run if not attempt.given_back], result)
            for message in messages:
                message.pause = fault


def _vouches(proof: AnyRow, message: OutgoingMessage, refusal: str) -> bool:
    """Only for the mail that was due by then: the same words may mean a block to later mail."""
    return proof.account == message.account and refusal in proof.sound_despite and message.mail.due_at <= proof.sound_at


def _run_of(account: str, refusal: str, latest: Result, now: datetime) -> list[AnyRow]:
    """The like refusals since the account last accepted a mail, if they are enough to blame it."""
    columns = (_A.id, _A.at, _A.duration_ms)
    its = (_A.account == account, _A.at > now - _LONGEST_RUN)
    last = select(*columns).where(*its, _A.outcome == Outcome.SENT).order_by(_A.at.desc()).limit(1)
    accepted = db.session.execute(last).first()
    blamed = exists().where(
        _EARLIER.notification_id == _A.notification_id, _EARLIER.refusal == refusal, _EARLIER.given_back
    )
    query = select(*columns, _A.notification_id, _A.to_address, _A.given_back, blamed.label("blamed"))
    query = query.where(*its, _A.refusal == refusal)
    # Connections work side by side, so as a block begins, the last acceptances end after the first refusals.
    since = min(_began(accepted), now - _IN_FLIGHT) if accepted else now - _LONGEST_RUN
    found = list(db.session.execute(query.where(_A.at > since)))
    after = [one for one in found if not accepted or one.id > accepted.id or _began(one) > _began(accepted)]
    needed = _RUN_ABOUT_MAILBOXES if latest.cause in _ABOUT_MAILBOXES else SHORTEST_RUN
    is_run = any(one.blamed for one in after) or len({one.to_address for one in after}) >= needed
    return found if is_run else []


def _began(attempt: AnyRow) -> datetime:
    began: datetime = attempt.at - timedelta(milliseconds=attempt.duration_ms)
    return began


def _give_back(attempts: Sequence[AnyRow], like: Result) -> None:
    """Mail that a person has dealt with since, by a retry, a resend or a dismissal, is left as it is."""
    as_refused = (_N.status == Status.FAILED, _N.cause == like.cause, _N.dismissed_at.is_(None), ~verdicts.REPLACED)
    free = select(_N.id).where(among(_N.id, {one.notification_id for one in attempts}), *as_refused)
    ids = set(db.session.scalars(free.with_for_update(skip_locked=True)))
    db.session.execute(update(_N.id.table).where(among(_N.id, ids)).values(states.given_back()))
    given = [one.id for one in attempts if one.notification_id in ids]
    db.session.execute(update(_A.id.table).where(among(_A.id, given)).values(given_back=True))
    suppressions.lift_caused_by(ids)
