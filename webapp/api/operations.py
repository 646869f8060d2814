"""An operation is declared once. That gives its route, its checks and its part of the OpenAPI document."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from flask import Blueprint, Response
from pydantic_core import to_json

from webapp.api.callers import caller
from webapp.api.intake import Query, no_body
from webapp.api.shapes import Problem
from webapp.db import db
from webapp.errors import Forbidden, Unknown, UserError

View = TypeVar("View", bound=Callable[..., Any])
JSON, MAIL, BYTES = "application/json", "message/rfc822", "application/octet-stream"
blueprint = Blueprint("api", __name__, url_prefix="/api/v1")
OPERATIONS: dict[Callable[..., Any], "Operation"] = {}


@dataclass(frozen=True)
class Operation:
    """Decorates a view, which is given the actor, the query and the path's values. Its docstring is published."""

    method: str
    rule: str
    needs: tuple[str, ...]  # All of these.
    gives: type  # `bytes` for a mail.
    query: type[Query] = Query
    takes: str | None = None  # The body's media type.
    refusals: Mapping[int, str] = field(default_factory=dict)  # Beside those of every operation.

    def __call__(self, view: View) -> View:
        def serve(**path: int) -> Response:
            actor = caller()
            for permission in self.needs:
                actor.require(permission)
            if not self.takes:
                no_body()
            result = view(actor, self.query.read(), **path)
            return result if isinstance(result, Response) else as_json(result)

        OPERATIONS[view] = self
        blueprint.add_url_rule(self.rule, view.__name__, serve, methods=[self.method])
        return view


def as_json(value: object, status: int = 200) -> Response:
    return Response(to_json(value) + b"\n", status, mimetype=JSON)


@blueprint.errorhandler(UserError)
def _refused(refusal: UserError) -> Response:
    db.session.rollback()
    return as_json(Problem.of(refusal), {Forbidden: 403, Unknown: 404}.get(type(refusal), 400))
