"""The permissions, and the actor who holds them."""

from dataclasses import dataclass

from webapp.errors import Forbidden

PERMISSIONS = {
    "history": "Read the history of mail",
    "resend": "Retry, resend, cancel and dismiss mail",
    "templates": "Edit mail templates",
    "settings": "Change settings",
    "task": "Set the task's interval and run it",
    "events": "Manage events, people and registrations",
    "cases": "Manage cases, and read their mail",
    "users": "Manage users and roles",
}
ADMIN = "admin"


@dataclass(frozen=True)
class Actor:
    """Whoever asks for a change: a signed-in user, an API token or the command line."""

    name: str
    permissions: frozenset[str]
    user_id: int | None = None  # Set only in the pages, where nobody is emailed about what they did themselves.

    def can(self, permission: str | None) -> bool:
        return permission is None or permission in self.permissions

    def require(self, *any_of: str) -> None:
        if self.permissions.isdisjoint(any_of):
            raise Forbidden(f"this needs the {' or '.join(any_of)} permission")


COMMAND_LINE = Actor("command line", frozenset(PERMISSIONS))
