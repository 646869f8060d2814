"""A spam filter's refusal may quote a link from the mail, and History must not show a personal one."""

import re

from webapp.mail.message import LINK_REMOVED
from webapp.settings import Site


def blanked(reply: str, site: Site) -> str:
    if not site.url or "/" not in reply:
        return reply
    host = re.escape(site.url.partition("://")[2])
    return re.sub(rf"({host}/)\S+", rf"\1{LINK_REMOVED}", reply, flags=re.IGNORECASE)
