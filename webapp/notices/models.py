"""A one-off message to one person."""

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from webapp.db import Referenced
from webapp.people.models import Person


class Notice(Referenced):
    __tablename__ = "notices"

    person_id: Mapped[int] = mapped_column(ForeignKey("people.id", ondelete="CASCADE"), index=True)
    subject: Mapped[str]
    text: Mapped[str]
    revision: Mapped[int] = mapped_column(default=0)

    person: Mapped[Person] = relationship()
