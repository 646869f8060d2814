"""What every operation shares: the check of its token, its query and its errors. Spectree documents it from these."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

import spectree
from flask import Blueprint, Request, Response
from pydantic import ValidationError
from pydantic_core import to_json
from spectree.plugins.flask_plugin import FlaskPlugin

from webapp import fields
from webapp.api.callers import MOST_A_MINUTE, caller
from webapp.api.intake import Query, no_body
from webapp.api.shapes import Problem
from webapp.db import db
from webapp.errors import Forbidden, Unknown, UserError

View = Callable[..., Any]
JSON, MAIL = "application/json", "message/rfc822"
_REFUSALS = {
    400: "The input is wrong. Nothing was changed.",
    401: "The token is missing, unknown or revoked.",
    403: "The token's role lacks the permission that the message names.",
    429: f"More than {MOST_A_MINUTE:,} calls in a minute.",
    503: "The database is away, too busy, full or read-only. The message says which.",
}


class _Backend(FlaskPlugin):
    def validate_response(self, resp: Any, *_options: Any, **_named: Any) -> tuple[Response, None]:
        """Only the tests check answers. Spectree would answer 500 for a change that has been committed."""
        return resp if isinstance(resp, Response) else as_json(resp), None


def _refuse_in_own_words(request: Request, _response: object, error: Exception | None, *_more: object) -> None:
    for name, values in request.args.lists():
        if len(values) > 1:
            raise UserError("is given more than once", field=name[:80])
    if isinstance(error, ValidationError):
        raise fields.refusal(error)


blueprint = Blueprint("api", __name__, url_prefix="/api/v1")
# It is not registered with the application, because that would add pages which load scripts from other hosts.
api = spectree.SpecTree(
    backend=_Backend,
    before=_refuse_in_own_words,
    validation_error_status=400,
    naming_strategy=lambda model: model.__name__,
    nested_naming_strategy=lambda _parent, child: child,
    mode="strict",
    title="Postbook",
    version="1",
    security_schemes=[{"name": "token", "data": {"type": "http", "scheme": "bearer"}}],
    security={"token": []},
)


def operation(
    gives: type | None, *needs: str, refusals: Mapping[int, str] = {}, takes_body: bool = False
) -> Callable[[View], View]:
    """The view is given the actor, who has all the permissions in `needs`, and its `query` if it annotates one.

    Its docstring is published. `gives` is None for an answer that is not JSON.
    """
    answers: dict[str, Any] = {f"HTTP_{code}": (Problem, text) for code, text in {**_REFUSALS, **refusals}.items()}

    def decorate(view: View) -> View:
        responses = spectree.Response(HTTP_200=(gives, "Done."), **answers)
        validated = api.validate(query=Query, resp=responses, operation_id=view.__name__)(view)

        @wraps(validated)
        def authorized(**path: int) -> Any:
            actor = caller()
            for permission in needs:
                actor.require(permission)
            if not takes_body:
                no_body()
            return validated(actor, **path)

        if needs:
            authorized.__doc__ = f"{inspect.getdoc(view)}\n\nNeeds {' and '.join(f'`{name}`' for name in needs)}."
        return authorized

    return decorate


def as_json(value: object, status: int = 200) -> Response:
    return Response(to_json(value) + b"\n", status, mimetype=JSON)


@blueprint.errorhandler(UserError)
def _refused(refusal: UserError) -> Response:
    db.session.rollback()
    return as_json(Problem.of(refusal), {Forbidden: 403, Unknown: 404}.get(type(refusal), 400))
