"""The state machine. Each function is one change of status, and gives the columns to write for it.

scheduled -> queued -> processing -> sent
                 ^         |-> failed, with a next attempt -> processing
                 |         |-> failed, final -> queued, by Retry; or pending again, if the account was at fault
                 +---------+   (released or interrupted)
Anything pending may be cancelled or skipped.
"""

from datetime import datetime
from typing import Any

from webapp.outbox.kinds import NotificationRow, RetryRule, Stop
from webapp.outbox.models import Notification, Outcome, Priority, Status
from webapp.transports.base import Cause, Disposition, Result

Columns = dict[str, Any]
_OUTCOMES = {Disposition.ACCEPTED: Outcome.SENT, Disposition.UNCONFIRMED: Outcome.UNCONFIRMED}
_UNCLAIMED: Columns = {"claim": None, "held_by": None, "claimed_at": None, "handed_over_at": None, "reply": None}


def new(due_at: datetime | None, priority: Priority, stop: Stop | None, now: datetime) -> Columns:
    waiting = Status.SCHEDULED if due_at and due_at > now else Status.QUEUED
    return {
        "status": stop.status if stop else waiting,
        "reason": stop and stop.reason,
        "cause": stop and stop.cause,
        "priority": Priority.SCHEDULED if due_at else priority,
        "created_at": now,
        "due_at": due_at or now,
        "next_attempt_at": None if stop else due_at or now,
        "finished_at": now if stop else None,
    }


def rescheduled(due_at: datetime) -> Columns:
    return {"due_at": due_at, "next_attempt_at": due_at}


def fallen_due() -> Columns:
    return {"status": Status.QUEUED}


def claimed(claim: int, holder: str, account: str, now: datetime) -> Columns:
    held = {"claim": claim, "held_by": holder, "account": account, "claimed_at": now}
    return {**held, "status": Status.PROCESSING, "next_attempt_at": None}


def released(mail: NotificationRow) -> Columns:
    """It never went out, so it takes its old place in the queue and no attempt is used."""
    return {**_UNCLAIMED, "status": Status.QUEUED, "reason": None, "next_attempt_at": mail.due_at}


def retried(by: str, now: datetime) -> Columns:
    waiting = {"status": Status.QUEUED, "priority": Priority.IMMEDIATE, "next_attempt_at": now, "finished_at": None}
    return {**waiting, "reason": None, "requested_by": by, "dismissed_at": None}


def stopped(stop: Stop, now: datetime, *, free_key: bool = True) -> Columns:
    key = {"dedup_key": None} if free_key and stop.status == Status.CANCELLED else {}
    return {**_finished(stop.status, now), "reason": stop.reason, "cause": stop.cause, **key}


def sent(mail: NotificationRow, now: datetime) -> Columns:
    return {**_finished(Status.SENT, now), "reason": None, "cause": None, "attempts_used": mail.attempts_used + 1}


def not_accepted(
    mail: NotificationRow, result: Result, rule: RetryRule, now: datetime, *, pauses: bool = False
) -> Columns:
    used = mail.attempts_used + 1
    match result.disposition:
        case Disposition.UNCONFIRMED:
            return _unconfirmed(mail, result, rule, now)
        case Disposition.ACCOUNT if pauses:
            # The pause is its wait. It stays due, and keeps its priority, so it goes as soon as sending resumes.
            return {**_failed(result, now, now), "priority": mail.priority}
        case Disposition.ACCOUNT:
            return _failed(result, now + rule.wait_after(used), now)
        case Disposition.TEMPORARY if used < rule.attempts:
            return {**_failed(result, now + rule.wait_after(used), now), "attempts_used": used}
        case _:
            return {**_failed(result, None, now), "attempts_used": used}


def accepted_after_all(now: datetime) -> Columns:
    """Its unconfirmed attempt has turned out to be an acceptance."""
    known = {"reason": None, "cause": None, "unconfirmed": Notification.unconfirmed - 1}
    return {**_finished(Status.SENT, now), **known}


def given_back() -> Columns:
    """Its refusal has turned out to be the account's fault, so it takes its old place in the queue."""
    pending = {"finished_at": None, "next_attempt_at": Notification.due_at, "cause": Cause.BLOCKED}
    return {**pending, "attempts_used": Notification.attempts_used - 1}


def outcome(disposition: Disposition) -> Outcome:
    return _OUTCOMES.get(disposition, Outcome.FAILED)


def _unconfirmed(mail: NotificationRow, result: Result, rule: RetryRule, now: datetime) -> Columns:
    used = mail.attempts_used + 1
    if mail.unconfirmed:
        retry_at, reason = None, "Again no reply came after the whole message went out. Two copies may have arrived."
    else:
        retry_at = now + rule.wait_after(used)
        reason = "No reply came after the whole message went out. It is tried once more, so two copies may arrive."
    counts = {"attempts_used": used, "unconfirmed": mail.unconfirmed + 1}
    return {**_failed(result, retry_at, now), "reason": reason, **counts}


def _failed(result: Result, retry_at: datetime | None, now: datetime) -> Columns:
    final = {**_finished(Status.FAILED, now), "reason": result.detail, "cause": result.cause}
    return (
        {**final, "finished_at": None, "next_attempt_at": retry_at, "priority": Priority.RETRY} if retry_at else final
    )


def _finished(status: Status, now: datetime) -> Columns:
    return {**_UNCLAIMED, "status": status, "finished_at": now, "next_attempt_at": None, "requested_by": None}
