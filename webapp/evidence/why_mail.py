"""How a mail that has a row stands, and what will become of it."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import select

from webapp.cases import digest
from webapp.db import db
from webapp.db.bulk import among
from webapp.evidence import visibility, why_stuck
from webapp.evidence.why_answer import Answer, Asking, Check, Item, State, answer
from webapp.mail.delivery import Cause
from webapp.outbox import checks
from webapp.outbox.blocks import Scope
from webapp.outbox.drafts import NO_ADDRESS
from webapp.outbox.kinds import KINDS, Mail, Stop
from webapp.outbox.models import Note, Notification, Status
from webapp.settings import Site

PURGED = Check("purged", "A mail was made, and has since been purged from History.", "retention")
_DIGEST_PURGED = replace(PURGED, text="It was put in a daily digest, which is no longer in History.")
_OF_THE_ADDRESS = (NO_ADDRESS.cause, Cause.UNKNOWN_MAILBOX, "bounced")
_MENDED_AT: dict[str | None, str] = {Scope.OPT_OUT: "opt-outs", Scope.SUPPRESSED: "suppressions"}


def explain(mail: Notification, asking: Asking) -> Answer:
    asking.actor.require("history")
    return answer(f"Notification {mail.id}", list(items([mail], asking).values()))


def label_of(kind: str) -> str:
    return KINDS[kind].label if kind in KINDS else kind


def items(mails: Sequence[Notification], asking: Asking) -> dict[int, Item]:
    """By id. A mail that a digest carries stands as the digest does."""
    carriers = digest.carriers(mail.id for mail in mails)
    reading = _Reading([*mails, *carriers.values()], asking)
    resent = {mail.resend_of_id for mail in mails}
    found = {}
    for mail in mails:
        found[mail.id] = item = reading.item(carriers.get(mail.id, mail))
        item.label, item.current = label_of(mail.kind), mail.id not in resent
        if mail.id in carriers:
            item.causes.append(Check(str(digest.IN_DIGEST.cause), digest.IN_DIGEST.reason))
        elif mail.cause == digest.IN_DIGEST.cause:
            item.state, item.causes = State.PURGED, [_DIGEST_PURGED]
    return found


def _with_sender(site: Site) -> Site:
    """No check runs until there is a sender, so each takes one for granted."""
    return site if site.sender else replace(site, config=replace(site.config, mail_from="sender@example.org"))


class _Reading:
    def __init__(self, mails: Sequence[Notification], asking: Asking) -> None:
        self._asking = asking
        # The check before an attempt, as a worker would make it now. With no claim, it changes nothing.
        waiting = [mail for mail in mails if mail.next_attempt_at]
        unclaimed = [Mail(*(getattr(mail, name) for name in Mail._fields))._replace(claim=0) for mail in waiting]
        self._foreseen = checks.check(unclaimed, _with_sender(asking.site)) if unclaimed else {}
        bounces = select(Note).where(among(Note.notification_id, [mail.id for mail in mails]), Note.kind == "bounce")
        self._bounces = {note.notification_id: note.text for note in db.session.scalars(bounces)}

    def item(self, mail: Notification) -> Item:
        state, causes, text = self._pending(mail) if mail.is_pending else self._finished(mail)
        at = mail.finished_at or mail.next_attempt_at or mail.due_at
        return Item("", state, causes, text, mail.to_address or mail.to_name or None, at, mail.id)

    def _finished(self, mail: Notification) -> tuple[State, list[Check], str]:
        if mail.status == Status.SENT:
            accepted = f"The mail server accepted it on {self._asking.time(mail.finished_at or mail.due_at)}."
            if bounce := self._bounces.get(mail.id):
                return State.BOUNCED, [self._cause(mail, "bounced", bounce)], accepted
            return State.SENT, [], accepted
        if mail.status != Status.FAILED:
            doubt = "An earlier attempt got no reply, so a copy may have arrived." if mail.unconfirmed else ""
            return State.NOT_SENT, [self._cause(mail, mail.cause, mail.reason)], doubt
        if mail.unconfirmed:
            return State.UNCONFIRMED, [self._failure(mail)], "It may have arrived, and is not tried again by itself."
        return State.FAILED, [self._failure(mail)], "It is not tried again by itself."

    def _pending(self, mail: Notification) -> tuple[State, list[Check], str]:
        asking = self._asking
        if mail.next_attempt_at is None:
            stuck = why_stuck.of_task(asking, due=True, by_task=False)
            return State.STUCK if stuck else State.WAITING, stuck, "A worker has taken it."
        if isinstance(stop := self._foreseen.get(mail.id), Stop):
            return (
                State.WILL_NOT_GO,
                [self._cause(mail, stop.cause, stop.reason)],
                f"It goes on {asking.time(mail.next_attempt_at)} only if this changes first.",
            )
        causes, when = why_stuck.of_mail(mail, asking), asking.time(mail.next_attempt_at)
        held, due = any(cause.code != why_stuck.BACKLOG for cause in causes), mail.next_attempt_at <= asking.now
        if mail.status == Status.FAILED:
            causes.append(self._failure(mail))
            return State.STUCK if held and due else State.RETRYING, causes, f"The next attempt is due on {when}."
        if due:
            return State.STUCK if held else State.WAITING, causes, f"It has been due since {when}."
        return State.WILL_WAIT if held else State.PLANNED, causes, f"It is due on {when}."

    def _failure(self, mail: Notification) -> Check:
        """A bare reply of the server is put in words first."""
        bare = mail.cause and (mail.reason or "")[:3].isdecimal()
        return self._cause(
            mail, mail.cause, f"{str(mail.cause).capitalize()} ({mail.reason})." if bare else mail.reason
        )

    def _cause(self, mail: Notification, code: str | None, reason: str | None) -> Check:
        code = str(code or mail.status)
        if not visibility.may_read(self._asking.actor, mail):
            reason = f"{code.capitalize()}. The details need the {mail.permission} permission."
        where = _MENDED_AT.get(code, f"notification:{mail.id}")
        if code in _OF_THE_ADDRESS:
            elsewhere = mail.topic if code == NO_ADDRESS.cause else None
            where = (mail.recipient if (mail.recipient or "").startswith("person:") else elsewhere) or where
        return Check(code, reason or code.capitalize(), where)
