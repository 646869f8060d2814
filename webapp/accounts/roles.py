"""Changing roles. Each joins the caller's transaction."""

from collections.abc import Collection

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from webapp import audit, fields
from webapp.accounts.models import Role
from webapp.accounts.permissions import ADMIN, PERMISSIONS
from webapp.db import db
from webapp.errors import UserError


def every_role() -> list[Role]:
    return list(db.session.scalars(select(Role).order_by(Role.id)))


def save(role: Role | None, name: str, permissions: Collection[str], by: str) -> None:
    _spare_admin(role)
    name = fields.checked("name", fields.Title, name)
    if any(other is not role and other.name.lower() == name.lower() for other in every_role()):
        raise UserError(f"there is already a role named {name!r}", field="name")
    before = role and _described(role)
    db.session.add(role := role or Role())
    role.name, role.permissions = name, [known for known in PERMISSIONS if known in permissions]
    if not before:
        audit.record(by, "role created", _described(role))
    elif before != _described(role):
        audit.record(by, "role changed", f"{before} → {_described(role)}")


def remove(role: Role, by: str) -> None:
    _spare_admin(role)
    audit.record(by, "role deleted", _described(role))
    db.session.delete(role)
    try:
        db.session.flush()
    except IntegrityError:
        raise UserError("This role is in use by a user or an API token, so it cannot be deleted.") from None


def _spare_admin(role: Role | None) -> None:
    if role and role.name == ADMIN:
        raise UserError("The admin role always has every permission. It cannot be changed or deleted.")


def _described(role: Role) -> str:
    return f"{role.name} ({', '.join(role.permissions) or 'no permissions'})"
