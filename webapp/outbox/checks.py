"""The check before every attempt: is this mail still true, still wanted, and to whom does it go now?"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import select
from sqlalchemy.exc import DBAPIError

from webapp.db import db
from webapp.db.bulk import among
from webapp.outbox import suppressions
from webapp.outbox.drafts import NO_ADDRESS
from webapp.outbox.kinds import KINDS, Content, NotificationRow, Stop
from webapp.outbox.models import Notification
from webapp.outbox.verdicts import RECEIVED, Verdict
from webapp.settings import Site
from webapp.transports.base import Cause, Disposition, Result

log = logging.getLogger(__name__)
_N = Notification
_COVERED = Stop("Another mail says all that this one would.", cause="superseded")
Finding = Content | Stop | Result


def check(mails: Sequence[NotificationRow], site: Site) -> dict[int, Finding]:
    """By id: the content to send, a reason to stop, or the failure of a check that raised."""
    by_kind = defaultdict(list)
    for mail in mails:
        by_kind[mail.kind].append(mail)
    found: dict[int, Finding] = {}
    for batch in by_kind.values():
        found |= _review(batch, site)
    valid = [(mail, content) for mail in mails if isinstance(content := found[mail.id], Content)]
    blocked = suppressions.on((mail.recipient, content.to_address) for mail, content in valid if content.to_address)
    for mail, content in valid:
        if not content.to_address:
            found[mail.id] = NO_ADDRESS
        elif entries := blocked.get((mail.recipient, content.to_address)):
            found[mail.id] = suppressions.stop_for(KINDS[mail.kind], entries, try_mailbox=mail.tries_mailbox) or content
    return found


def foresee(rows: Iterable[Any], site: Site, *, retrying: bool = False, **changed: Any) -> dict[int, Finding]:
    """What a worker's check would find now for these notifications, with some of their columns changed.

    With `retrying`, they are taken as a person's Retry would leave them.
    It changes nothing, because only a check of claimed mail may write.
    """
    mails = [
        NotificationRow(*(getattr(row, name) for name in NotificationRow._fields))._replace(claim=0, **changed)
        for row in rows
    ]
    if retrying:
        mails = [mail._replace(tries_mailbox=True) if mail.cause == Cause.UNKNOWN_MAILBOX else mail for mail in mails]
    # No worker checks mail until it has a sender, so each check takes one for granted.
    with_sender = site if site.sender else replace(site, config=replace(site.config, mail_from="sender@example.org"))
    return check(mails, with_sender)


def foresee_unasked(rows: Sequence[Any], site: Site, *, retrying: bool = False) -> dict[int, Finding]:
    """The same for mail that a person has not picked out by itself, which goes only if nothing has replaced it."""
    as_new = {} if retrying else {"tries_mailbox": False}
    found = foresee(rows, site, retrying=retrying, requested_by=None, resend_of_id=None, **as_new)
    return found | dict.fromkeys(_covered([row for row in rows if isinstance(found[row.id], Content)]), _COVERED)


def _covered(going: Sequence[Any]) -> list[int]:
    """Those for which another of these will do, or a later mail that is pending or has arrived."""
    if not (coverable := [mail for mail in going if KINDS[mail.kind].covered_by]):
        return []
    theirs = among(_N.recipient, {one.recipient for one in coverable})
    query = select(_N.id, _N.kind, _N.topic, _N.recipient, _N.resend_of_id).where(theirs)
    sent = db.session.execute(query.where(_N.own_verdict.in_((Verdict.PENDING, *RECEIVED))))
    others, chosen = defaultdict(list), {mail.id for mail in going}
    for other in (*going, *sent):
        others[other.topic, other.recipient].append(other)
    return [
        mail.id
        for mail in coverable
        if any(
            other.id > mail.id or (other.id in chosen and other.kind != mail.kind)
            for other in others[mail.topic, mail.recipient]
            # A resend of other mail may be a second copy, in which nobody would look for news.
            if other.kind in KINDS[mail.kind].covered_by and (other.kind == mail.kind or not other.resend_of_id)
        )
    ]


def not_built(mail: NotificationRow, error: Exception) -> Result:
    """One mail's trouble must not stop its batch. Mending a template or a record may cure it, so it is retried."""
    if isinstance(error, DBAPIError):
        raise error
    log.error("Notification %s could not be built", mail.id, exc_info=error)
    detail = f"The mail could not be built: {type(error).__name__}: {error}"
    storable = detail[:2000].replace("\0", " ").encode(errors="replace").decode()
    return Result(Disposition.TEMPORARY, storable, Cause.NOT_BUILT)


def _review(batch: Sequence[NotificationRow], site: Site) -> dict[int, Finding]:
    try:
        check_one = KINDS[batch[0].kind].review(batch, site)
        return {mail.id: check_one(mail) for mail in batch}
    except Exception as error:
        failure = not_built(batch[0], error) if len(batch) == 1 or isinstance(error, DBAPIError) else None
    if failure:
        return {batch[0].id: failure}
    # Go through them singly, to find the one that raises.
    return {mail.id: _review([mail], site)[mail.id] for mail in batch}
