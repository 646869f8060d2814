"""Reading and writing the settings, and joining them with the environment's part."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from urllib.parse import urlsplit

from sqlalchemy import select, update
from sqlalchemy.orm import Mapped, mapped_column

from webapp import config
from webapp.db import Base, db
from webapp.hosts import is_loopback
from webapp.settings.values import Settings


class SettingsRow(Base):
    __tablename__ = "settings"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    document: Mapped[str] = mapped_column(default="{}")  # JSON that holds only what was set.
    secret_fingerprint: Mapped[str | None]


@dataclass(frozen=True)
class Site:
    """Everything site-wide that a rule may ask about."""

    settings: Settings
    config: config.Config

    @cached_property
    def sender(self) -> str | None:
        return self.settings.smtp_email or self.settings.company_email or self.config.mail_from

    @cached_property
    def address(self) -> str | None:
        """Where the site is, even if only a browser on this machine can open it."""
        return self.config.base_url or self.settings.site_url or self.config.own_url

    @cached_property
    def url(self) -> str | None:
        """What links in mail start with. An address that their recipients could not open counts as unknown."""
        mail_leaves = not all(account.transport.is_local for account in self.config.mail_accounts.values())
        return None if mail_leaves and _is_local(self.address or "") else self.address

    @property
    def link_warning(self) -> str | None:
        if self.url or not self.address:
            return None
        mend = "Change BASE_URL" if self.config.base_url else "Set the site address in Settings"
        return (
            f"{self.address} opens only on this machine, so mail has no links to it. Mail about events goes without "
            f"them; invitations, password resets and mail to clients wait. {mend}."
        )


def _is_local(url: str) -> bool:
    host = (urlsplit(url).hostname or "").removesuffix(".")
    return is_loopback(host) or host.endswith(".localhost") or host in ("0.0.0.0", "::")


_READ = select(SettingsRow.__table__.c.document)


def current() -> Settings:
    """Always read afresh: another process may have changed them."""
    return _parsed(db.session.execute(_READ).scalar_one())


def site() -> Site:
    return Site(current(), config.current())


def save(settings: Settings) -> None:
    db.session.execute(update(SettingsRow).values(document=settings.model_dump_json(exclude_unset=True)))


@lru_cache(maxsize=4)
def _parsed(document: str) -> Settings:
    return Settings.model_validate_json(document)
