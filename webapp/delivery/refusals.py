"""Telling by its behaviour whether an account is at fault, since a server that has blocked one may say anything.

A run of like refusals, with no mail accepted between them, pauses the account and gives those mails their attempts
back. A mail that is accepted straight after a refusal is proof that the account is sound, and ends the pause. The mail
that was given back is then tried again and judged as usual. A block could also have ended just then, and could return,
so the proof covers other mail only if a probe gave it, or if the refusal blamed a mailbox.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from time import monotonic

from sqlalchemy import exists, func, select, update

from webapp.db import AnyRow, db
from webapp.db.bulk import among
from webapp.delivery.messages import OutgoingMessage, Refusal
from webapp.outbox import pauses, states, suppressions, verdicts
from webapp.outbox.models import Attempt, Notification, Outcome, Status
from webapp.transports.base import Cause, Disposition, Result
from webapp.transports.causes import GREYLISTING, LINE_CODES, words_of

SHORTEST_RUN = 5  # In addresses.
_RUN_ABOUT_MAILBOXES = 10  # Real lists have a few dead addresses in a row.
_ABOUT_MAILBOXES = (Cause.UNKNOWN_MAILBOX, Cause.MAILBOX_FULL)
_LONGEST_RUN = timedelta(days=1)
_RETURNS_WITHIN = timedelta(hours=1)
_MOST_READ = 50
_STRAIGHT_AFTER_SECONDS = 10  # Less than the shortest wait for a probe, during which a block may end.
_IN_FLIGHT = timedelta(seconds=5)
_A, _N = Attempt.__table__.c, Notification.__table__.c
_EARLIER = Attempt.__table__.alias("earlier").c
Attempted = Sequence[tuple[OutgoingMessage, Result]]


class Recent:
    """One pool's latest refusals. Only a process itself can tell exactly which mail began after which had ended."""

    def __init__(self) -> None:
        self._at: dict[Refusal, float] = {}
        self.in_a_row = 0

    def before_now(self) -> frozenset[Refusal]:
        if self._at:
            since = monotonic() - _STRAIGHT_AFTER_SECONDS
            self._at = {refusal: at for refusal, at in self._at.items() if at > since}
        return frozenset(self._at)

    def add(self, message: OutgoingMessage, result: Result, behind_it: Sequence[OutgoingMessage]) -> None:
        if result.disposition is Disposition.ACCEPTED:
            self.in_a_row = 0
            if _was_given_back(message):  # What was refused before goes now, so a block has ended.
                self._at.clear()
            if message.after_refusals:  # Each refusal is answered once, or it would vouch for a later block too.
                answered = (one for one in message.after_refusals if _answers(message, one))
                message.after_refusals = frozenset(one for one in answered if self._at.pop(one, None))
        elif refusal := _refusal(message, result):
            self.in_a_row += 1
            self._at[refusal] = monotonic()
            for following in behind_it:
                following.after_refusals |= {refusal}


def note_proofs(attempted: Attempted, now: datetime) -> None:
    """Resume each account that has proved sound, and write down which refusals that covers."""
    covered: dict[str, set[str] | None] = {}
    for message, result in attempted:
        if result.disposition is Disposition.ACCEPTED and (answered := message.after_refusals):
            wordings = {one.wording for one in answered if one.blames_mailbox or message.is_probe}
            signatures = {one.signature for one in answered}
            covered[message.account] = {*(covered.get(message.account) or ()), *signatures, *wordings}
        elif result.disposition is Disposition.ACCEPTED and _was_given_back(message):
            covered[message.account] = None
    for account, despite in covered.items():
        pauses.note_sound(account, despite, now)
        pauses.resume(account, pauses.AccountState.cause == Cause.BLOCKED)


def in_doubt(attempted: Attempted, now: datetime) -> dict[OutgoingMessage, Refusal]:
    """Each refusal that may be its account's fault."""
    refused = {message: refusal for message, result in attempted if (refusal := _refusal(message, result))}
    if not refused:
        return {}
    state = pauses.AccountState.__table__
    proofs = {
        row.account: row for row in db.session.execute(select(state).where(state.c.sound_at > now - pauses.SOUND_FOR))
    }
    last_time = _last_signatures([message.mail.id for message in refused if message.mail.attempts_used])
    blocked = _returned_blocks(refused, now)
    return {
        message: refusal._replace(is_known_block=message in blocked)
        for message, refusal in refused.items()
        # A mail that is refused just as it was the last time says nothing new.
        if (_was_given_back(message) or last_time.get(message.mail.id) != refusal.signature)
        and (message in blocked or not _is_covered(message, refusal, proofs.get(message.account)))
    }


def judge(attempted: Attempted, suspect: Mapping[OutgoingMessage, Refusal], now: datetime) -> None:
    """Pause each account that has made a run, and give its attempts back. The attempts must be written."""
    alike = defaultdict(list)
    for message, result in attempted if suspect else ():
        if message in suspect:
            alike[message.account, suspect[message].signature].append((message, result))
    for (account, signature), refused in sorted(alike.items(), key=lambda each: each[0]):
        latest = refused[-1][1]
        recent, is_run = _like_refusals(account, signature, latest, now)
        if is_run or any(suspect[message].is_known_block for message, _ in refused):
            _pause(account, refused, now)
        # Those that were on the wire as a run was seen belong to it, even if the block has ended since.
        if refused[-1][0].pause or any(attempt.given_back and attempt.at > now - _IN_FLIGHT for attempt in recent):
            _give_back([attempt for attempt in recent if not attempt.given_back], latest)


def _refusal(message: OutgoingMessage, result: Result) -> Refusal | None:
    """None unless the provider refused this mail. Greylisting ends for each address by itself, so it is none either."""
    if result.disposition not in (Disposition.TEMPORARY, Disposition.PERMANENT):
        return None
    signature = _signature(result.detail, result.cause)
    if not signature or (
        result.disposition is Disposition.TEMPORARY and re.search(GREYLISTING, words_of(result.detail))
    ):
        return None
    wording = _wording(signature, result.detail, message.address)
    return Refusal(signature, wording, result.cause in _ABOUT_MAILBOXES, _stays_inside(message))


def _wording(signature: str, detail: str, address: str) -> str:
    """As a hash, since a reply may quote the mail."""
    its_own = {*re.findall(r"\w+", address.lower())}
    words = [word for word in re.findall(r"\w+", words_of(detail)) if word.isalpha() and word not in its_own]
    return hashlib.sha256(" ".join([signature, *words]).encode()).hexdigest()[:16]


def _signature(detail: str, cause: str | None) -> str | None:
    code, enhanced = LINE_CODES.findall(detail)[0]
    return f"{code} {enhanced} {cause}" if code else None


def _last_signatures(ids: Collection[int]) -> dict[int, str | None]:
    query = select(_A.notification_id, _A.detail, _A.cause).where(among(_A.notification_id, ids)).order_by(_A.id)
    return {one: _signature(detail, cause) for one, detail, cause in (db.session.execute(query) if ids else ())}


def _was_given_back(message: OutgoingMessage) -> bool:
    return message.mail.cause == Cause.BLOCKED


def _stays_inside(message: OutgoingMessage) -> bool:
    return message.recipient.rpartition("@")[2].lower() == message.sender.rpartition("@")[2].lower()


def _answers(accepted: OutgoingMessage, refusal: Refusal) -> bool:
    """A server that will not relay for this account still takes mail for the sender's own domain."""
    return refusal.blames_mailbox or refusal.inside or not _stays_inside(accepted)


def _is_covered(message: OutgoingMessage, refusal: Refusal, proof: AnyRow | None) -> bool:
    """Never mail that fell due later, to which the same words may mean a block."""
    if not proof or message.mail.due_at > proof.sound_at:
        return False
    if _was_given_back(message):
        return refusal.blames_mailbox or refusal.signature in proof.sound_despite
    return refusal.wording in proof.sound_despite


def _pause(account: str, refused: Attempted, now: datetime) -> None:
    latest, result = refused[-1]
    fault = latest.as_fault(result)._replace(disposition=Disposition.ACCOUNT, cause=Cause.BLOCKED)
    pauses.pause(account, fault, now, probed=any(message.is_probe for message, _ in refused))
    pauses.note_sound(account, None, now)
    for message, _ in refused:
        message.pause = fault


def _like_refusals(account: str, refusal: str, latest: Result, now: datetime) -> tuple[list[AnyRow], bool]:
    """Those since the account last accepted a mail, and whether they are enough to blame it."""
    columns = (_A.id, _A.at, _A.duration_ms)
    its = (_A.account == account, _A.at > now - _LONGEST_RUN)
    last = select(*columns).where(*its, _A.outcome == Outcome.SENT).order_by(_A.at.desc()).limit(1)
    accepted = db.session.execute(last).first()
    alike = (_EARLIER.account == account, _EARLIER.refusal == refusal)
    blamed = exists().where(_EARLIER.notification_id == _A.notification_id, *alike, _EARLIER.given_back)
    query = select(*columns, _A.notification_id, _A.to_address, _A.given_back, blamed.label("blamed"))
    query = query.where(*its, _A.refusal == refusal)
    # Connections work side by side, so as a block begins, the last acceptances end after the first refusals.
    since = min(_began(accepted), now - _IN_FLIGHT) if accepted else now - _LONGEST_RUN
    found = list(db.session.execute(query.where(_A.at > since)))
    after = [one for one in found if not accepted or one.id > accepted.id or _began(one) > _began(accepted)]
    needed = _RUN_ABOUT_MAILBOXES if latest.cause in _ABOUT_MAILBOXES else SHORTEST_RUN
    return found, any(one.blamed for one in after) or len({one.to_address for one in after}) >= needed


def _returned_blocks(refused: Mapping[OutgoingMessage, Refusal], now: datetime) -> set[OutgoingMessage]:
    """Those refused in the words of a known block: while they waited, another was refused so and later accepted."""
    if not (doubtful := {message: refusal for message, refusal in refused.items() if not refusal.blames_mailbox}):
        return set()
    since = max(now - _RETURNS_WITHIN, min(message.mail.due_at for message in doubtful))
    query = select(_A.account, _A.refusal, _A.detail, _A.to_address).where(_A.at > since, _A.given_back)
    went = query.where(_N.id == _A.notification_id, _N.status == Status.SENT).order_by(_A.at.desc()).limit(_MOST_READ)
    known = {(account, _wording(*refusal)) for account, *refusal in db.session.execute(went)}
    return {message for message, refusal in doubtful.items() if (message.account, refusal.wording) in known}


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
    for address, since in suppressions.lift_caused_by(ids):
        skipped = (_N.cause == suppressions.Scope.SUPPRESSED, _N.finished_at >= since, ~verdicts.REPLACED)
        to_it = func.lower(_N.to_address) == address.lower()
        db.session.execute(update(_N.id.table).where(*skipped, to_it).values(states.unskipped()))
