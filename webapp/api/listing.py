"""The parameters of the list of notifications. `evidence.filters` decides what they mean."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import Field, StringConstraints

from webapp import settings
from webapp.accounts.permissions import Actor
from webapp.api.intake import LARGEST_ID, Query, Ref
from webapp.cases.models import Case, case_key
from webapp.db.search import by_ref
from webapp.errors import UserError
from webapp.events.models import Event, event_key
from webapp.history import filters, lateness, lookup
from webapp.history.export import LISTED
from webapp.outbox.kinds import KINDS
from webapp.outbox.verdicts import Verdict
from webapp.people.models import Person, person_key

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=filters.LONGEST)]
_DAY: dict[str, Any] = {"format": "date"}


def _one_of(choices: Iterable[str], description: str) -> Any:
    return Field("", description=description, json_schema_extra={"enum": list(choices)})


class Listing(Query):
    status: _Text = _one_of(filters.STATUSES, "A status, or a narrower or wider choice such as `pending` or `final`.")
    verdict: _Text = _one_of(Verdict, "How it stands, from its attempts, its resends and what came back.")
    kind: _Text = _one_of(KINDS, "The kind of mail.")
    late: _Text = _one_of(lateness.BANDS, "How long after falling due it was sent. Each band leaves out the faster.")
    cause: _Text = Field("", description="Exactly as a notification gives it.")
    to: _Text = Field("", description="Words in the recipient's address or name.")
    subject: _Text = Field("", description="Words in the subject.")
    person: Ref = Field("", description="The ref of the person whom it is for.")
    event: Ref = Field("", description="The ref of the event that it is about.")
    case: Ref = Field("", description="The ref of the case that it is about. Needs `cases`.")
    since: _Text = Field("", alias="from", description="The first day, in the site's zone.", json_schema_extra=_DAY)
    until: _Text = Field("", description="The last day.", json_schema_extra=_DAY)
    order: Literal["newest", "oldest"] = "newest"
    limit: int = Field(100, ge=1, le=1000)
    cursor: int = Field(0, ge=0, le=LARGEST_ID, description="The `next_cursor` of the page before.")

    def conditions(self, actor: Actor) -> list[filters.Condition]:
        if not (given := filters.given(self.model_dump(by_alias=True) | self._keys(actor))):
            return [LISTED]
        return lookup.find(filters.parse(given, ZoneInfo(settings.current().timezone)), actor).conditions

    def _keys(self, actor: Actor) -> dict[str, str]:
        if self.event and self.case:
            raise UserError("cannot be combined with event: no mail is about both", field="case")
        keys = {"recipient": person_key(by_ref(Person, self.person).id)} if self.person else {}
        if self.event:
            keys["topic"] = event_key(by_ref(Event, self.event).id)
        if self.case:
            actor.require("cases")
            keys["topic"] = case_key(by_ref(Case, self.case).id)
        return keys
