"""The check before every attempt: is this mail still true, still wanted, and to whom does it go now?"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy.exc import DBAPIError

from webapp.mail.delivery import Cause, Disposition, Result
from webapp.outbox import blocks
from webapp.outbox.drafts import NO_ADDRESS
from webapp.outbox.kinds import KINDS, Letter, Mail, Stop
from webapp.settings import Site

log = logging.getLogger(__name__)
Finding = Letter | Stop | Result


def check(mails: Sequence[Mail], site: Site, *, retrying: bool = False) -> dict[int, Finding]:
    """By id: a letter to send, a reason to stop, or the failure of a check that raised.

    With `retrying`, the blocks are judged as they would be after a person's Retry.
    """
    by_kind = defaultdict(list)
    for mail in mails:
        by_kind[mail.kind].append(mail)
    found: dict[int, Finding] = {}
    for batch in by_kind.values():
        found |= _review(batch, site)
    letters = [(mail, letter) for mail in mails if isinstance(letter := found[mail.id], Letter)]
    blocked = blocks.on((mail.recipient, letter.to_address) for mail, letter in letters if letter.to_address)
    for mail, letter in letters:
        if not letter.to_address:
            found[mail.id] = NO_ADDRESS
        elif entries := blocked.get((mail.recipient, letter.to_address)):
            retried = mail if retrying or mail.requested_by else None
            found[mail.id] = blocks.stop_for(KINDS[mail.kind], entries, retried) or letter
    return found


def foresee(rows: Iterable[Any], site: Site, *, retrying: bool = False, **changed: Any) -> dict[int, Finding]:
    """What a worker's check would find now for these notifications, with some of their columns changed.

    It changes nothing, because only a check of claimed mail may write.
    """
    mails = [Mail(*(getattr(row, name) for name in Mail._fields))._replace(claim=0, **changed) for row in rows]
    # No worker checks mail until there is a sender, so each check takes one for granted.
    with_sender = site if site.sender else replace(site, config=replace(site.config, mail_from="sender@example.org"))
    return check(mails, with_sender, retrying=retrying)


def foresee_unasked(rows: Iterable[Any], site: Site, *, retrying: bool = False) -> dict[int, Finding]:
    """The same for mail that a person has not picked out by itself, which goes only if nothing has replaced it."""
    return foresee(rows, site, retrying=retrying, requested_by=None, resend_of_id=None)


def not_built(mail: Mail, error: Exception) -> Result:
    """One mail's trouble must not stop its batch. Mending a template or a record may cure it, so it is retried."""
    if isinstance(error, DBAPIError):
        raise error
    log.error("Notification %s could not be built", mail.id, exc_info=error)
    detail = f"The mail could not be built: {type(error).__name__}: {error}"
    storable = detail[:2000].replace("\0", " ").encode(errors="replace").decode()
    return Result(Disposition.TEMPORARY, storable, Cause.NOT_BUILT)


def _review(batch: Sequence[Mail], site: Site) -> dict[int, Finding]:
    try:
        check_one = KINDS[batch[0].kind].review(batch, site)
        return {mail.id: check_one(mail) for mail in batch}
    except Exception as error:
        failure = not_built(batch[0], error) if len(batch) == 1 or isinstance(error, DBAPIError) else None
    if failure:
        return {batch[0].id: failure}
    # Go through them singly, to find the one that raises.
    return {mail.id: _review([mail], site)[mail.id] for mail in batch}
