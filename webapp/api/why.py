"""Why a mail did or did not go."""

from pydantic import Field

from webapp.accounts.permissions import Actor
from webapp.api.intake import Count, Query, Ref
from webapp.api.operations import blueprint, operation
from webapp.cases.models import Case
from webapp.db.search import by_ref
from webapp.events.models import Event
from webapp.explain import why_case, why_event
from webapp.explain.answer import Answer, Asking
from webapp.people.models import Person

_UNKNOWN = {404: "A ref names nothing."}


class AboutEvent(Query):
    event: Ref = Field(description="The event's ref.")
    person: Ref = Field(description="The person's ref.")


class AboutCase(Query):
    case: Ref = Field(description="The case's ref.")
    before: Count = Field(0, description="The `earlier` of the answer before, for older entries.")


@blueprint.get("/why/event")
@operation(Answer, "history", refusals=_UNKNOWN)
def explain_event(actor: Actor, query: AboutEvent) -> Answer:
    """Ask why a person did or did not get each mail about an event."""
    return why_event.explain(by_ref(Event, query.event), by_ref(Person, query.person), Asking(actor))


@blueprint.get("/why/case")
@operation(Answer, "history", "cases", refusals=_UNKNOWN)
def explain_case(actor: Actor, query: AboutCase) -> Answer:
    """Ask why a case's client and staff did or did not get each mail."""
    return why_case.explain(by_ref(Case, query.case), Asking(actor), query.before)
