"""The one rule for who may read a case's content.

Staff need the permission, for the case's pages and for its mail alike: to be sent it, and to read it in History, in
search or in an export. The client may read what is shown to them, for as long as they are the client.
"""

from webapp.accounts.models import User
from webapp.accounts.permissions import Actor
from webapp.errors import Forbidden

PERMISSION = "cases"


def may_read(user: User) -> bool:
    return user.active and user.actor.can(PERMISSION)


def require_to_divert(actor: Actor, why: str, field: str) -> None:
    """For a change that decides where case mail goes, which is as good as reading it."""
    if not actor.can(PERMISSION):
        raise Forbidden(f"{why}, so this also needs the {PERMISSION} permission", field=field)
