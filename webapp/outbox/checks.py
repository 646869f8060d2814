"""The check before every attempt: is this mail still true, still wanted, and to whom does it go now?"""

import logging
from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy.exc import DBAPIError

from webapp.mail.delivery import Cause, Disposition, Result
from webapp.outbox import blocks
from webapp.outbox.drafts import NO_ADDRESS
from webapp.outbox.kinds import KINDS, Letter, Mail, Stop
from webapp.settings import Site

log = logging.getLogger(__name__)
Finding = Letter | Stop | Result


def check(mails: Sequence[Mail], site: Site) -> dict[int, Finding]:
    """By id: a letter to send, a reason to stop, or the failure of a check that raised."""
    by_kind = defaultdict(list)
    for mail in mails:
        by_kind[mail.kind].append(mail)
    found: dict[int, Finding] = {}
    for batch in by_kind.values():
        found |= _review(batch, site)
    letters = [(mail, letter) for mail in mails if isinstance(letter := found[mail.id], Letter)]
    blocked = blocks.find(letter.to_address for _, letter in letters if letter.to_address)
    for mail, letter in letters:
        if not letter.to_address:
            found[mail.id] = NO_ADDRESS
        elif letter.to_address in blocked:
            found[mail.id] = blocks.stop_for(KINDS[mail.kind], blocked[letter.to_address], mail) or letter
    return found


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
