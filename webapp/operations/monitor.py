"""Whether mail is leaving, in words that anyone may read: no address, host or server's reply."""

from datetime import datetime, timedelta

from webapp.delivery import recovery
from webapp.delivery.routing import Routing
from webapp.jobs import status
from webapp.outbox import due, pauses
from webapp.settings import Site
from webapp.words import plural


def troubles(site: Site, now: datetime) -> list[str]:
    found = ["no worker is alive"] if status.missing_worker(now) else []
    return [*found, late] if (late := lateness(site, now)) else found


def lateness(site: Site, now: datetime) -> str | None:
    limit = timedelta(minutes=site.settings.monitor_minutes)
    oldest, routing = due.oldest_due(now), Routing(site, now)
    if oldest and now - oldest > limit:
        why = ", ".join(dict.fromkeys(hold.code for hold in routing.holds()))
        return f"the oldest due mail has waited {_minutes(now - oldest)}" + (f" ({why})" if why else "")
    # Each probe makes the mail that it tries due afresh, so a few mails behind a pause never look old.
    for account, paused in routing.pauses.items():
        if account in (*routing.accounts, pauses.EVERYTHING) and now - paused.paused_at > limit:
            return f"sending has been paused for {_minutes(now - paused.paused_at)}"
    if any(now - at > limit for at in recovery.oldest_claims().values()):
        return "mail that a stopped worker held is waiting for a run of the task"
    return None


def _minutes(span: timedelta) -> str:
    return plural(span // timedelta(minutes=1), "minute")
