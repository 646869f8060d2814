"""Records of users."""

from collections.abc import Collection

from sqlalchemy import select

from webapp import audit, fields
from webapp.accounts import roles
from webapp.accounts.models import Role, User
from webapp.accounts.permissions import ADMIN
from webapp.db import db
from webapp.errors import UserError
from webapp.records import case_trail
from webapp.records.base import Record
from webapp.records.change import Change


class UserRecord(Record):
    type_name = "user"
    needs = ("users",)
    refs = {"ref": User}

    ref: fields.Ref
    name: fields.Line = ""
    email: fields.Address = ""
    role: fields.Title = ""
    active: bool = True
    timezone: fields.OptionalZone = None
    language: fields.OptionalLanguage = None
    digest: bool = False

    def apply(self, change: Change) -> None:
        values = self.given()
        if "email" in values:
            values["email"] = self._free_address()
        if "role" in values:
            values["role"] = role_named(self.role)
        if existing := change.find(User, self.ref):
            _keep_an_admin(existing, values.get("role", existing.role), values.get("active", existing.active))
        user, earlier = change.save(User, self.ref, values, email=..., role=..., active=True)
        change.flush()
        if earlier and earlier.keys() & {"active", "email"}:
            user.end_sessions()
        if earlier is None or earlier.keys() & {"active", "email", "role"}:
            detail = f"{user.email}: {user.role.name}, {'active' if user.active else 'inactive'}"
            audit.record(change.actor.name, "user changed" if earlier else "user created", detail)
        if earlier is None or earlier.keys() & {"active", "role"}:
            case_trail.users_changed(change, [user], were_admins=(earlier or {}).get("role", user.role).name == ADMIN)

    def _free_address(self) -> str:
        address = self.email.lower()
        if other := db.session.scalar(select(User.ref).where(User.email == address, User.ref != self.ref)):
            raise UserError(f"{address} already belongs to a user (ref {other!r})", field="email")
        return address


def save_role(change: Change, role: Role | None, name: str, permissions: Collection[str]) -> None:
    """Its users may have gained or lost the right to be a case's staff."""
    roles.save(role, name, permissions, change.actor.name)
    if role:
        case_trail.users_changed(change, db.session.scalars(select(User).where(User.role_id == role.id)).all())


def role_named(name: str) -> Role:
    known = {role.name.lower(): role for role in db.session.scalars(select(Role).order_by(Role.id))}
    if name.lower() not in known:
        raise UserError(f"there is no role {name!r}; there are {', '.join(known)}", field="role")
    return known[name.lower()]


def _keep_an_admin(user: User, role: Role, active: bool) -> None:
    if not (user.active and user.role.name == ADMIN) or (active and role.name == ADMIN):
        return
    others = select(User.password_hash).join(Role).where(Role.name == ADMIN, User.active, User.id != user.id)
    passwords, field = db.session.scalars(others).all(), "role" if active else "active"
    if not passwords:
        raise UserError("this is the last active admin; make another first", field=field)
    # An admin with no password is not missed, so a site that only records have set up can change its admins.
    if user.password_hash and not any(passwords):
        raise UserError("this is the last admin who can sign in; wait until another has chosen a password", field=field)
