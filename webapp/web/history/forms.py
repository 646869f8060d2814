"""The form above the list. `evidence.filters` checks its values."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import select
from wtforms import SelectChoice, SelectField, StringField

from webapp import clock
from webapp.db import db
from webapp.errors import UserError
from webapp.events.models import Event, event_key
from webapp.history import filters, search
from webapp.outbox.bcc import BCC
from webapp.outbox.kinds import KINDS
from webapp.web.forms import Form

_ANY = SelectChoice("", "Any")


class FilterForm(Form):
    class Meta:
        csrf = False

    status = SelectField(
        "Status", choices=[_ANY, *(SelectChoice(name, one.label) for name, one in filters.STATUSES.items())]
    )
    kind = SelectField("Kind")
    to = StringField("Recipient")
    subject = StringField("Subject")
    event = StringField("Event")
    since = StringField("From", name="from")
    until = StringField("Until")

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        kinds = sorted((kind for kind in KINDS.values() if kind is not BCC), key=lambda kind: kind.label)
        self.kind.choices = [_ANY, *(SelectChoice(kind.name, kind.label) for kind in kinds)]
        self.events = search.Some()

    def refuse(self, refusal: UserError, names: Any = None) -> None:
        super().refuse(refusal, {"from": "since"})

    def chosen_event(self) -> str | None:
        """The topic that the typed title or reference stands for. If there are several, `events` has them."""
        if not (text := (self.event.data or "").strip()):
            return None
        self.events = search.named(Event, text, Event.title, most=20)
        rows = self.events.rows
        exact = [event for event in rows if text.casefold() in (event.ref.casefold(), event.title.casefold())]
        if len(exact or rows) == 1:
            return event_key((exact or rows)[0].id)
        problem = (
            "several events match; choose one below" if rows else f'no event has "{text}" in its title or reference'
        )
        raise UserError(problem, field="event")

    @staticmethod
    def suggestions() -> Sequence[str]:
        lately = select(Event.title).where(Event.starts_at > clock.now() - timedelta(days=7))
        return list(dict.fromkeys(db.session.scalars(lately.order_by(Event.starts_at).limit(50))))
