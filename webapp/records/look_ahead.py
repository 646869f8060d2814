"""Warning, in a change's report, of the mail that it leaves unable to go in time."""

from sqlalchemy import select

from webapp import clock, config
from webapp.db import db
from webapp.db.bulk import among
from webapp.events.models import Registration
from webapp.forecast import demand, shortfalls
from webapp.records.change import FEW, Change
from webapp.settings import Site
from webapp.words import plural

# The settings that decide how much mail there is to send, and how fast it may go.
SETTINGS = {"limit_per_minute", "limit_per_day", "bcc_emails", "profile", "continue_full_batches", "event_batch"}


def warn(change: Change) -> None:
    site, scope = Site(change.settings, config.current()), change.replan
    if not demand.is_limited(site):
        return
    everything = scope.everything or scope.limits
    touched = set() if everything else _touched(change)
    if not (everything or touched):
        return
    db.session.flush()  # The change's own mail counts too, and it fell due after the change began.
    found = [one for one in shortfalls.find(site, clock.now()) if everything or touched & one.shared_with]
    found.sort(key=lambda one: one.event.id not in touched)
    may_name = change.actor.can("events") or change.actor.can("history")
    for one in found[: shortfalls.MOST_ADVISED]:
        # Advice takes time to find, and other changes are waiting.
        text = one.text(advice=one is found[0] or one.event.id in touched)
        change.report.warnings.append(f"{one.event.title if may_name else 'An event'}: {text}")
    if more := {one.event.id for one in found[shortfalls.MOST_ADVISED :]}:
        events = plural(len(more), "event")
        change.report.warnings.append(f"More mail, of {events}, cannot all go in time either. See the dashboard.")


def _touched(change: Change) -> set[int | None]:
    """The events whose mail it bears on. None stands for much mail about anything else."""
    scope = change.replan
    touched: set[int | None] = {*scope.events, *scope.mailed}
    for column, ids in ((Registration.id, scope.registrations), (Registration.person_id, scope.people)):
        if ids:
            touched.update(db.session.scalars(select(Registration.event_id).where(among(column, ids)).distinct()))
    return touched | {None} if change.report.mails > FEW else touched
