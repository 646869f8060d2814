"""Records and bounces: what other systems send in."""

from codecs import BOM_UTF8

from flask import Response, abort
from pydantic import Field
from pydantic_core import from_json
from sqlalchemy.exc import OperationalError
from werkzeug.exceptions import ServiceUnavailable

from webapp import fields, records
from webapp.accounts.permissions import Actor
from webapp.api import intake
from webapp.api.intake import Query
from webapp.api.operations import as_json, blueprint, operation
from webapp.api.shapes import Applied, Noted, Problem
from webapp.db import waiting
from webapp.errors import Forbidden, UserError
from webapp.inbound import bounces
from webapp.inbound.reports import LARGEST_REPORT
from webapp.records.base import TYPES

MOST_BYTES = 32 * 2**20  # Room for a document of 20 MB in base64, with line breaks.
MOST_RECORDS = 10_000
MOST_VALUES = 1_000_000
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
    placed = [(f"record {number}", data) for number, data in enumerate(_listed(intake.body(MOST_BYTES)), 1)]
    for where, data in placed:
        _require_permission(actor, where, data)
    act = records.preview if query.preview else records.apply
    try:
        waiting.limit_statements(MOST_SECONDS)
        report = act(placed, actor, notify=query.notify, in_page=True, seconds=MOST_SECONDS)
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
    return Noted.model_validate(bounces.accept(intake.body(LARGEST_REPORT)))


def _listed(body: bytes) -> list[object]:
    # Counted before parsing, in which a body of nothing but {} would grow to twenty times its size.
    if len(body) > MOST_VALUES and sum(map(body.count, b",[{")) > MOST_VALUES:
        abort(413, f"the body may hold at most {MOST_VALUES:,} commas and opening brackets")
    try:
        data = from_json(body.removeprefix(BOM_UTF8), allow_inf_nan=False)
    except ValueError as error:
        problem = (
            "is nested more than 200 deep"
            if "recursion limit" in str(error)
            else f"is not JSON{fields.place_in_json(error)}"
        )
        raise UserError(f"the body {problem}") from None
    if not isinstance(data, list):
        raise UserError("the body must be a JSON list of records; put a single one in [ ] too")
    if len(data) > MOST_RECORDS:
        abort(413, f"a call may hold at most {MOST_RECORDS:,} records, and this has {len(data):,}")
    return data


def _require_permission(actor: Actor, where: str, data: object) -> None:
    """Before any work, so that the answer is 403 whatever else is wrong, and in a preview too."""
    if isinstance(data, dict) and isinstance(name := data.get("type"), str) and name in TYPES:
        try:
            actor.require(*TYPES[name].needs)
        except Forbidden as refusal:
            raise Forbidden(refusal.message, where=where) from None
