"""What keeps pending mail from leaving."""

from typing import Any

from sqlalchemy import ColumnElement, SQLColumnExpression, func, select

from webapp.db import db
from webapp.delivery import claims
from webapp.delivery.routing import NO_URL
from webapp.explain.answer import Asking, Check
from webapp.outbox import senders
from webapp.outbox.due import TIMED, is_due
from webapp.outbox.models import Notification, Priority

MOST_COUNTED = 10_000
BACKLOG = "backlog"
_N = Notification


def count_up_to_limit(*conditions: ColumnElement[bool], order: SQLColumnExpression[Any] | None = None) -> int:
    some = select(_N.id).where(*conditions).order_by(order).limit(MOST_COUNTED + 1).subquery()
    return db.session.scalar(select(func.count()).select_from(some)) or 0


def mails(number: int) -> str:
    """With its verb."""
    if number > MOST_COUNTED:
        return f"More than {MOST_COUNTED:,} mails are"
    return "1 mail is" if number == 1 else f"{number:,} mails are"


def of_mail(mail: Notification, asking: Asking) -> list[Check]:
    due = mail.next_attempt_at is not None and mail.next_attempt_at <= asking.now
    by_task = mail.priority in TIMED
    sender_id = senders.id_of(mail.id)
    found = of_sender(asking, sender_id, due=due, needs_link=mail.needs_link, in_doubt=bool(mail.unconfirmed))
    found += of_task(asking, due=due, by_task=by_task)
    if due and (ahead := _ahead_of(mail, sender_id, asking)):
        found.append(Check(BACKLOG, f"{mails(ahead)} ahead of it in the queue.", "task"))
    return found


def of_sender(
    asking: Asking, sender_id: int | None, *, due: bool, needs_link: bool = False, in_doubt: bool = False
) -> list[Check]:
    """A limit that is reached now says nothing of mail that is due later."""
    return [
        Check(hold.code, hold.message, f"settings:{hold.mended_at}")
        for hold in asking.routing.holds_on(sender_id or senders.SITE, may_fall_back=not in_doubt)
        if (needs_link or hold != NO_URL) and (due or not hold.code.endswith("_limit"))
    ]


def of_task(asking: Asking, *, due: bool, by_task: bool = True) -> list[Check]:
    """Immediate mail needs a worker but not the task, and a late task has not yet failed mail that is due later."""
    applies = {
        "no_worker": True,
        "no_redis": True,
        "off": by_task and asking.settings.profile == "manual",
        "never_run": by_task and due,
        "overdue": by_task and due,
    }
    return [
        Check(state.code, state.detail, "settings:task" if state.code == "off" else "task")
        for state in asking.task.states
        if applies.get(state.code)
    ]


def _ahead_of(mail: Notification, sender_id: int, asking: Asking) -> int:
    """Each account has a queue of its own."""
    account = asking.routing.account_of(sender_id, may_fall_back=not mail.unconfirmed)
    if (its_queue := asking.routing.mail_for(account)) is None:
        return 0
    more_pressing = 0
    if asking.routing.limits_set(account):
        deadline = claims.deadline(asking.now)
        its_own = db.session.scalar(select(deadline).where(_N.id == mail.id))
        more_pressing = count_up_to_limit(its_queue, is_due(asking.site, asking.now), deadline < its_own)
        its_queue &= deadline == its_own
    sooner = is_due(asking.site, asking.now, [one for one in Priority if one < mail.priority])
    at = mail.next_attempt_at or asking.now
    alike = is_due(asking.site, at, [Priority(mail.priority)]) & ((_N.next_attempt_at < at) | (_N.id < mail.id))
    return more_pressing + count_up_to_limit(its_queue, sooner) + count_up_to_limit(its_queue, alike)
