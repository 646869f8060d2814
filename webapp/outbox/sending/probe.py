"""Probing a paused account when no mail is due to probe it with."""

from datetime import datetime

from sqlalchemy import select

from webapp import clock
from webapp.db import AnyRow, db
from webapp.outbox import claims, gate
from webapp.outbox.models import Notification, Priority
from webapp.settings import Site
from webapp.transports.base import ConnectFailed
from webapp.transports.smtp.connection import Connection


def probe_connection(paused: AnyRow, site: Site, now: datetime) -> None:
    """Connect and sign in. If the fault lies deeper, the next mail meets it and pauses sending again."""
    automatic = site.settings.profile == "automatic"
    sendable = tuple(Priority) if automatic else (Priority.IMMEDIATE, Priority.FAN_OUT)
    better_probe = db.session.scalar(select(Notification.id).where(claims.is_due(site, now, sendable)).limit(1))
    if better_probe or not site.config.mail_server or not gate.take_probe(paused, now):
        return
    db.session.commit()
    try:
        Connection.open(site.config.mail_server).close()
    except ConnectFailed as failure:
        gate.pause(failure.result, clock.now())
    else:
        gate.resume()
    db.session.commit()
