"""The link to a client's page. It holds for one case, one client and one address, until it expires."""

import hmac
import re
from base64 import urlsafe_b64encode
from datetime import datetime, timedelta
from typing import NamedTuple

from webapp.cases.models import Case
from webapp.cases.recipients import client_of
from webapp.db import db
from webapp.outbox.kinds import PersonalLink
from webapp.settings import Site

PATH = "/client/"
_TOKEN = re.compile(r"([0-9]{1,9})\.([0-9]{1,12})\.[\w-]+", re.ASCII)


class Visit(NamedTuple):
    case: Case
    expired: bool


def link(case: Case, site: Site, now: datetime) -> PersonalLink:
    expires = now + timedelta(days=site.settings.case_link_days)
    return PersonalLink(PATH, _token(case, int(expires.timestamp()), site))


def visit(token: str, site: Site, now: datetime) -> Visit | None:
    """None unless it was made for the case's present client."""
    if not (parts := _TOKEN.fullmatch(token)) or not (case := db.session.get(Case, int(parts[1]))):
        return None
    expires = int(parts[2])
    return Visit(case, now.timestamp() >= expires) if hmac.compare_digest(token, _token(case, expires, site)) else None


def _token(case: Case, expires: int, site: Site) -> str:
    client = client_of(case)
    signed = f"client\0{case.uid}\0{case.clients}\0{client.key}\0{(client.address or '').lower()}\0{expires}"
    signature = hmac.digest(site.config.secret_key.encode(), signed.encode(), "sha256")[:18]
    return f"{case.id}.{expires}.{urlsafe_b64encode(signature).decode()}"
