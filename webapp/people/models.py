"""A person: an attendee, a client or both."""

from sqlalchemy.orm import Mapped, mapped_column

from webapp.db import Referenced


class Person(Referenced):
    __tablename__ = "people"

    name: Mapped[str] = mapped_column(default="", index=True)
    email: Mapped[str | None] = mapped_column(index=True)
    active: Mapped[bool] = mapped_column(default=True)
    verified: Mapped[bool] = mapped_column(default=True)
    language: Mapped[str | None]
    timezone: Mapped[str | None]

    @property
    def label(self) -> str:
        return self.name or self.email or self.ref


def person_key(person_id: int) -> str:
    """How notifications name a person as their recipient."""
    return f"person:{person_id}"
