"""Mail that somebody missed because of their address, and that is still worth sending now that it is mended."""

from collections.abc import Collection, Sequence

from sqlalchemy import select

from webapp import settings
from webapp.accounts.permissions import Actor
from webapp.db import db
from webapp.db.bulk import among
from webapp.history import visibility
from webapp.history.export import LISTED
from webapp.jobs import queues
from webapp.outbox import actions, checks, verdicts
from webapp.outbox.drafts import NO_ADDRESS
from webapp.outbox.kinds import Content
from webapp.outbox.models import Notification
from webapp.outbox.suppressions import Scope
from webapp.outbox.verdicts import Verdict
from webapp.settings import Site

_N = Notification
MOST = 200
_NOT_ARRIVED = (Verdict.FAILED, Verdict.BOUNCED, Verdict.SKIPPED)
_SKIPPED_FOR = (NO_ADDRESS.cause, Scope.SUPPRESSED)


def of_recipient(recipient: str, actor: Actor) -> list[Notification]:
    """Among their latest mail that did not arrive, oldest first."""
    query = select(_N).where(LISTED, _N.recipient == recipient, verdicts.VERDICT.in_(_NOT_ARRIVED))
    mails = db.session.scalars(query.where(visibility.readable(actor)).order_by(_N.id.desc()).limit(MOST)).all()
    found = addresses(mails, settings.site())
    return [mail for mail in reversed(mails) if mail.id in found]


def addresses(mails: Sequence[Notification], site: Site) -> dict[int, str]:
    """For the id of each of these that was missed, the address that it would go to now."""
    lost = [mail for mail in mails if _did_not_arrive(mail)]
    found = checks.foresee_unasked(lost, site)
    return {
        mail.id: content.to_address
        for mail in lost
        if isinstance(content := found[mail.id], Content) and content.to_address
        if mail.verdict == Verdict.SKIPPED or content.to_address != mail.to_address
    }


def _did_not_arrive(mail: Notification) -> bool:
    """True of at most one mail in a chain."""
    if mail.verdict != Verdict.SKIPPED:
        return mail.needs_attention and mail.verdict in _NOT_ARRIVED
    earlier_skips = (other.own_verdict == Verdict.SKIPPED and other.id < mail.id for other in actions.chain_of(mail))
    return mail.cause in _SKIPPED_FOR and all(earlier_skips)


def send(ids: Collection[int], actor: Actor) -> int:
    """Resend those of these that are still missed, and commit. Gives their number, which is 0 the second time."""
    actor.require("resend")
    actions.lock_many(ids)
    query = select(_N).where(LISTED, among(_N.id, ids), visibility.readable(actor)).order_by(_N.id)
    mails = db.session.scalars(query.execution_options(populate_existing=True)).all()
    wanted = addresses(mails, settings.site())
    resends = [
        actions.resend(mail, actor.name, len(actions.resends_of(mail)))[0].id for mail in mails if mail.id in wanted
    ]
    db.session.commit()
    queues.dispatch(resends)
    return len(resends)
