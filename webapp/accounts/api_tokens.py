"""Tokens for the API. One may do what its role may do at the moment of the call."""

import hashlib
import secrets
from contextlib import suppress
from datetime import datetime, timedelta

from sqlalchemy import ForeignKey, bindparam, delete, select, update
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Mapped, mapped_column, relationship

from webapp import audit, clock, fields
from webapp.accounts.models import Role
from webapp.accounts.permissions import Actor
from webapp.db import Base, db
from webapp.db.waiting import not_waiting
from webapp.errors import UserError

_USE_NOTED_EVERY = timedelta(minutes=5)


class ApiToken(Base):
    __tablename__ = "api_tokens"
    __table_args__ = {"sqlite_autoincrement": True}  # The audit log names a token by its id.

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]  # Not unique, so that a successor can exist before the old token is revoked.
    digest: Mapped[bytes] = mapped_column(unique=True)
    role_id: Mapped[int] = mapped_column(ForeignKey("roles.id"))
    created_at: Mapped[datetime]
    last_used_at: Mapped[datetime | None]

    role: Mapped[Role] = relationship(lazy="joined")


_BY_DIGEST = (
    select(ApiToken.id, ApiToken.name, ApiToken.last_used_at, Role.permissions)
    .join(Role)
    .where(ApiToken.digest == bindparam("digest"))
)


def create(name: str, role: Role, by: str) -> str:
    """Gives the secret, which is stored nowhere. Joins the caller's transaction."""
    name, secret = fields.checked("name", fields.Title, name), f"postbook_{secrets.token_hex(32)}"
    db.session.add(token := ApiToken(name=name, digest=_digest(secret), role=role, created_at=clock.now()))
    db.session.flush()
    audit.record(by, "token created", f"{_label(token.id, name)}: {role.name}")
    return secret


def revoke(token_id: int, by: str) -> bool:
    """False if it was gone already. Joins the caller's transaction."""
    if name := db.session.scalar(delete(ApiToken).where(ApiToken.id == token_id).returning(ApiToken.name)):
        audit.record(by, "token revoked", _label(token_id, name))
    return bool(name)


def every_token() -> list[ApiToken]:
    return list(db.session.scalars(select(ApiToken).order_by(ApiToken.id)))


def named(id_or_name: str) -> ApiToken:
    tokens = every_token()
    found = [one for one in tokens if str(one.id) == id_or_name] or [one for one in tokens if one.name == id_or_name]
    if not found:
        raise UserError(f"no token has the id or name {id_or_name!r}")
    if len(found) > 1:
        raise UserError(f"several tokens have this name; give one of the ids {', '.join(str(one.id) for one in found)}")
    return found[0]


def actor_of(secret: str) -> Actor | None:
    if not (token := db.session.connection().execute(_BY_DIGEST, {"digest": _digest(secret)}).first()):
        return None
    if not token.last_used_at or token.last_used_at <= clock.now() - _USE_NOTED_EVERY:
        _note_use(token.id)
    return Actor(_label(token.id, token.name), frozenset(token.permissions))


def _note_use(token_id: int) -> None:
    """Left to a later call while the database is busy: a read must not wait for an import to end."""
    with suppress(OperationalError), not_waiting():
        db.session.execute(update(ApiToken).where(ApiToken.id == token_id).values(last_used_at=clock.now()))
    db.session.commit()


def _label(token_id: int, name: str) -> str:
    return f"{name} (token {token_id})"


def _digest(secret: str) -> bytes:
    """256 random bits cannot be guessed, so a quick hash suffices."""
    return hashlib.sha256(secret.encode()).digest()
