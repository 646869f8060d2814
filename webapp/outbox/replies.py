"""What of a mail server's reply may be shown, since a reply can quote the mail that it answers."""

import re

from webapp.mail.mime.message import LINK_REMOVED
from webapp.settings import Site


def blanked(reply: str, site: Site) -> str:
    """A spam filter's refusal may quote a link from the mail, and History must not show a personal one."""
    if not site.url or "/" not in reply:
        return reply
    host = re.escape(site.url.partition("://")[2])
    return re.sub(rf"({host}/)\S+", rf"\1{LINK_REMOVED}", reply, flags=re.IGNORECASE)


def for_anyone(reply: str, cause: str | None, notification_id: int, permission: str | None) -> str:
    """For a place that does not ask who is reading, such as the dashboard or the suppression list."""
    if permission is None:
        return reply
    return f"{(cause or 'refused').capitalize()}; the server's words are on notification {notification_id}."
