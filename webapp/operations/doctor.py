"""The checks of `postbook doctor`. They change nothing, send no mail and show no secret."""

import asyncio
from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import NamedTuple

from redis import RedisError
from sqlalchemy.exc import DBAPIError

from webapp import clock, config, settings
from webapp.db import db, schema
from webapp.delivery import heartbeats
from webapp.delivery.routing import MAILER_OFF, Routing
from webapp.errors import UserError
from webapp.jobs import queues, status
from webapp.jobs.runs import Part
from webapp.operations import monitor
from webapp.transports.accounts import DEFAULT, Account, variable_of
from webapp.transports.base import Cause, ConnectFailed
from webapp.words import plural


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAULT = "FAULT"


class Finding(NamedTuple):
    level: Level
    text: str
    mend: str = ""


_NO_SERVER = Finding(Level.FAULT, "None is set, so mail waits.", "Set SMTP_URL=smtp://user:password@host:587.")
_SMTP_MENDS = {
    Cause.LOGIN: "Check the user name and password, or the OAuth options, in {}.",
    Cause.TLS: "Check the scheme, the port and the ca option in {}.",
    Cause.UNREACHABLE: "Check the host and port in {}, and that a firewall lets this machine reach them.",
}


def examine(secret_differs: Callable[[], bool]) -> Iterator[tuple[str, Finding]]:
    """What needs the database is left out while that cannot be used."""
    yield "Database", (finding := _database())
    if finding.level == Level.OK:
        yield "Migrations", (finding := _migrations())
    yield "Redis", _redis()
    accounts = config.current().mail_accounts
    if DEFAULT not in accounts:
        yield "Mail server", _NO_SERVER
    for name, account in accounts.items():
        yield "Mail server" if name == DEFAULT else f"Account {name}", asyncio.run(_account(account))
    if finding.level == Level.OK:
        yield "Secret", _secret(secret_differs())
        yield "Worker", _worker()
        yield "Schedule", _schedule()
        yield "Sender", _sender()
        yield "Site address", _site_address()
        yield "Sending", _sending()


def _database() -> Finding:
    url = db.engine.url
    try:
        db.engine.connect().close()
    except DBAPIError as error:
        variable = "POSTBOOK_HOME and the file's permissions" if config.current().uses_sqlite else "DATABASE_URL"
        return Finding(Level.FAULT, str(error.orig), f"Check {variable}, and that the database is running and sound.")
    where = f"SQLite, {url.database}" if config.current().uses_sqlite else f"PostgreSQL, {url.database}"
    return Finding(Level.OK, where)


def _migrations() -> Finding:
    try:
        if schema.is_current():
            return Finding(Level.OK, "Up to date.")
    except UserError as refusal:
        return Finding(Level.FAULT, str(refusal), "Install the release that last migrated this database.")
    text = "The database is empty." if schema.is_empty() else "The database is from an older release."
    return Finding(Level.FAULT, text, "If this is the database you mean, run: postbook migrate")


def _redis() -> Finding:
    if not config.current().redis_url:
        return Finding(Level.OK, "Not set. postbook serve has a queue of its own, and postbook tick needs none.")
    try:
        queues.redis().ping()
    except RedisError as error:
        untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
        trust = "Add ?ssl_ca_certs=/path/to/ca.pem to REDIS_URL. On Heroku, set REDIS_TLS_VERIFY=off."
        return Finding(Level.FAULT, str(error), trust if untrusted else "Check REDIS_URL, and that Redis is running.")
    return Finding(Level.OK, "It answers.")


async def _account(account: Account) -> Finding:
    try:
        connection = await account.transport.connect()
    except ConnectFailed as failure:
        cause = failure.result.cause or Cause.UNREACHABLE
        mend = _SMTP_MENDS.get(cause, "The mail provider can say why it refuses this account.")
        return Finding(Level.FAULT, f"{cause}: {failure.result.detail}", mend.format(variable_of(account.name)))
    await connection.close()
    return Finding(Level.OK, f"Connected to {account.transport.label} {connection.description}.")


def _secret(differs: bool) -> Finding:
    if differs:
        text = "The database was last used with another secret, so links and sessions made with that one fail."
        return Finding(Level.FAULT, text, "Give every process the same SECRET_KEY.")
    return Finding(Level.OK, "Generated, in POSTBOOK_HOME." if config.current().secret_is_generated else "Set.")


def _worker() -> Finding:
    if alive := heartbeats.live_workers():
        return Finding(Level.OK, f"{alive} alive.")
    if not status.missing_worker(clock.now()):
        return Finding(Level.OK, "None, but postbook tick is being run.")
    start = "postbook worker" if config.current().redis_url else "postbook serve"
    return Finding(Level.FAULT, "None is alive, so no mail leaves.", f"Start {start}, or run postbook tick from cron.")


def _schedule() -> Finding:
    task = status.task_status()
    states = {state.code: state for state in task.states}
    rebuild = "A running worker rebuilds and fires the schedule. If there is one, read its log."
    if off := states.get("off"):
        return Finding(Level.WARNING, off.detail, "If that is not meant, change it in Settings.")
    if "overdue" in states:
        return Finding(Level.FAULT, "The task has missed its time.", rebuild)
    if "no_redis" in states:
        return Finding(Level.WARNING, "Without Redis, each running worker keeps the schedule itself.", "Mend Redis.")
    if config.current().redis_url and len(task.firings) < len(Part) and (task.workers or "no_worker" in states):
        return Finding(Level.FAULT, f"{len(task.firings)} of {len(Part)} periodic jobs are scheduled.", rebuild)
    if task.last_run is None:
        return Finding(Level.WARNING, "The task has not run yet.", rebuild)
    last = f"{task.last_run.started_at:%Y-%m-%d %H:%M} UTC"
    return Finding(Level.OK, f"Every {plural(task.interval_minutes, 'minute')}; last run at {last}.")


def _sender() -> Finding:
    if sender := settings.site().sender:
        return Finding(Level.OK, sender)
    return Finding(Level.FAULT, "There is none, so mail waits.", "Set one in Settings, or set MAIL_FROM.")


def _site_address() -> Finding:
    site = settings.site()
    if site.link_warning:
        return Finding(Level.WARNING, site.link_warning, "Give an address that recipients can reach.")
    if url := site.url:
        return Finding(Level.OK, url)
    text = "Not set. Mail that needs a link waits, except under postbook serve, which links to where it listens."
    return Finding(Level.WARNING, text, "Set it in Settings, or set BASE_URL.")


def _sending() -> Finding:
    site, now = settings.site(), clock.now()
    holds = {hold.code: hold for hold in Routing(site, now).holds()}
    if paused := holds.get("paused"):
        return Finding(Level.FAULT, paused.message, "Once the cause is dealt with, run: postbook resume")
    if MAILER_OFF.code in holds:
        return Finding(Level.FAULT, MAILER_OFF.message, "Switch it on in Settings.")
    if late := monitor.lateness(site, now):
        mend = "Mend the faults above, run postbook tick, or raise the limits or add workers."
        return Finding(Level.FAULT, f"Mail is late: {late}.", mend)
    if limit := holds.get("day_limit") or holds.get("minute_limit"):
        return Finding(Level.WARNING, limit.message, "Wait, or raise the limit in Settings.")
    return Finding(Level.OK, "Not paused, and no mail is late.")
