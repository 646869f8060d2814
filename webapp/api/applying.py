"""Records and bounces: what other systems send in."""

from time import monotonic

from flask import Response
from pydantic import Field
from sqlalchemy.exc import OperationalError
from werkzeug.exceptions import ServiceUnavailable

from webapp import records
from webapp.accounts.permissions import Actor
from webapp.api import intake
from webapp.api.intake import Query
from webapp.api.operations import as_json, blueprint, operation
from webapp.api.record_list import MOST_RECORDS, MOST_VALUES, RecordList
from webapp.api.shapes import Applied, Noted, Problem
from webapp.db import waiting
from webapp.db.bulk import InParts
from webapp.errors import Forbidden
from webapp.inbound import bounces
from webapp.inbound.reports import LARGEST_REPORT
from webapp.records.base import TYPES

MOST_BYTES = 32 * 2**20  # Room for a document of 20 MB in base64, with line breaks.
MOST_SECONDS = 20.0  # Heroku's router gives up after 30.


class How(Query):
    notify: bool = Field(True, description="With `false` it causes no immediate mail. Reminders are still planned.")
    preview: bool = Field(False, description="With `true` it answers as it would, and changes nothing.")


_TOO_MUCH = f"More than {MOST_BYTES // 2**20} MB, {MOST_RECORDS:,} records or {MOST_VALUES:,} values."


@blueprint.post("/records")
@operation(Applied, refusals={413: _TOO_MUCH}, takes_body=True)
def apply_records(actor: Actor, query: How) -> Applied | Response:
    """Create or update things, all or none.

    A field that is left out keeps its value, and the same record twice changes nothing. Each type of record needs
    its own permission.
    """
    act = records.preview if query.preview else records.apply
    try:
        with intake.body(MOST_BYTES) as (file, arrived):
            listed = RecordList(file)
            _require_permissions(actor, listed)
            seconds = MOST_SECONDS - (monotonic() - arrived)
            waiting.limit_statements(seconds)
            report = act(InParts(listed.parts()), actor, notify=query.notify, in_page=True, seconds=seconds)
    except (TimeoutError, OperationalError) as error:
        if isinstance(error, OperationalError) and not waiting.ran_out(error):
            raise
        problem = f"this took more than {MOST_SECONDS:g} seconds, so nothing was changed; "
        problem += "the database may be busy with other work, so try again, or send fewer"
        raise ServiceUnavailable(problem, retry_after=10) from None
    if problems := [Problem.of(error) for error in report.errors]:
        return as_json(problems[0].model_copy(update={"errors": problems}), 400)
    return Applied.model_validate(report)


@blueprint.post("/bounces")
@operation(Noted, "resend", refusals={413: "The report is too large."}, takes_body=True)
def accept_bounce(_actor: Actor) -> Noted:
    """Record a bounce, delay or complaint.

    The body is the whole report, as it was received. The same report twice changes nothing.
    """
    with intake.body(LARGEST_REPORT) as (file, _):
        return Noted.model_validate(bounces.accept(file.read()))


def _require_permissions(actor: Actor, listed: RecordList) -> None:
    """Before any work, so that the answer is 403 whatever else is wrong, and in a preview too."""
    for where, data in InParts(listed.parts()):
        if isinstance(data, dict) and isinstance(name := data.get("type"), str) and name in TYPES:
            try:
                actor.require(*TYPES[name].needs)
            except Forbidden as refusal:
                raise Forbidden(refusal.message, where=where) from None
