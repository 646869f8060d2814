"""How a change reaches the audit trails of cases, and what changes to users and settings mean for them."""

from collections.abc import Callable, Collection
from typing import TypeVar

from sqlalchemy import ColumnElement, select

from webapp.accounts.models import User
from webapp.accounts.permissions import ADMIN
from webapp.cases import digest, reminders, rules, statuses, stories, trail
from webapp.cases.models import Case, Digest, Entry, Side, assignments, case_key
from webapp.cases.recipients import Deciding
from webapp.cases.rules import Untold
from webapp.cases.trail import Happening
from webapp.db.bulk import among
from webapp.errors import Refused
from webapp.records.change import Change
from webapp.settings import Settings

T = TypeVar("T")
_DECIDING = ("case recipients",)
_STATUS_LISTS = {"case_outstanding_statuses", "case_closed_statuses"}
_REMINDER_SETTINGS = {"case_reminders", "case_overdue_repeat_days", "case_mail_off", "timezone", *_STATUS_LISTS}


def log(change: Change, happening: Happening) -> None:
    happening.decide(_deciding(change), change.actor.user_id)
    if not change.notify and (mails := happening.silence(Untold.WITHOUT_NOTIFYING)):
        # The entry is the record of this. Only a form's choice goes into the site's audit log as well.
        if change.in_page:
            change.after_flush(lambda: change.withhold(case_key(happening.case.id), mails))
        else:
            change.withhold("cases", mails)
    _gather(change, _write, happening)


def reassigned(change: Change, case: Case) -> None:
    _gather(change, _hand_over_cases, case)


def _hand_over_cases(change: Change, cases: list[Case]) -> None:
    _hand_over(change, among(Entry.case_id, {case.id for case in cases}))


def _hand_over(change: Change, condition: ColumnElement[bool]) -> None:
    """What waits in the digest of someone who is no longer a case's staff goes to those who now are."""
    waiting = [(user_id, entry) for user_id, entry in digest.waiting(condition) if entry.kind not in rules.REMINDERS]
    deciding, happenings = _deciding(change), []
    for (user_id, entry), story in zip(waiting, stories.of([entry for _, entry in waiting]), strict=True):
        if all(user.id != user_id for user in deciding.staff_of(story.case)):
            decision = deciding.decide(entry.kind, Side.STAFF, story.case, story.item, entry.user_id)
            happenings.append(Happening(entry.kind, story.case, decisions={Side.STAFF: decision}, entry_id=entry.id))
    _write(change, happenings)


def user_changed(change: Change, user: User, *, was_admin: bool) -> None:
    """They are new, or their role or being active changed."""
    change.cache.pop(_DECIDING, None)
    theirs = Case.id.in_(select(assignments.c.case_id).where(assignments.c.user_id == user.id))
    reminders.look_again(change.now, *([] if was_admin or user.role.name == ADMIN else [theirs]))
    _hand_over(change, Digest.user_id == user.id)


def settings_changing(change: Change, old: Settings, new: Settings, changed: Collection[str]) -> None:
    if unknown := [name for name in new.case_mail_off if name not in rules.SWITCHES]:
        problem = f"{unknown[0]!r} is not mail that can be switched off; use {', '.join(rules.SWITCHES)}"
        raise Refused(problem, field="case_mail_off")
    change.flush()
    change.cache.pop(_DECIDING, None)
    if _STATUS_LISTS.intersection(changed):
        statuses.follow(old, new)
    if old.case_reminders and not new.case_reminders:
        reminders.withdraw_all()
    elif _REMINDER_SETTINGS.intersection(changed):
        reminders.look_again(change.now)


def _deciding(change: Change) -> Deciding:
    deciding: Deciding = change.cache.setdefault(_DECIDING, Deciding(change.settings))
    return deciding


def _gather(change: Change, action: Callable[[Change, list[T]], None], one: T) -> None:
    """After the next flush, do the action once, for all that was gathered."""
    if (action,) not in change.cache:
        change.after_flush(lambda: action(change, change.cache.pop((action,))))
    change.cache.setdefault((action,), []).append(one)


def _write(change: Change, happenings: list[Happening]) -> None:
    for draft in trail.write(happenings, change.actor.name, change.actor.user_id, change.now):
        change.send(draft)
