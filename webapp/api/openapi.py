"""The OpenAPI document, made from the declared operations."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from flask import Response, request

from webapp.api import schemas
from webapp.api.applying import MOST_RECORDS
from webapp.api.callers import MOST_A_MINUTE
from webapp.api.intake import LARGEST_ID
from webapp.api.operations import JSON, MAIL, OPERATIONS, Operation, as_json, blueprint
from webapp.api.schemas import Schema
from webapp.api.shapes import Problem

_ID = "<bigint:id>"
_ID_PARAMETER = {
    "name": "id",
    "in": "path",
    "required": True,
    "schema": {"type": "integer", "minimum": 1, "maximum": LARGEST_ID},
}
_REFUSALS = {
    400: "The input is wrong. Nothing was changed.",
    401: "The token is missing, unknown or revoked.",
    403: "The token's role lacks the permission that the message names.",
    429: f"More than {MOST_A_MINUTE:,} calls in a minute.",
    503: "The database is away, or too busy.",
}
_HEADERS = {
    401: {"WWW-Authenticate": {"required": True, "schema": {"type": "string"}}},
    429: {"Retry-After": {"required": True, "schema": {"type": "integer"}}},
}
_RAW = {"schema": {"type": "string", "format": "binary"}}


@blueprint.get("/openapi.json")
def document() -> Response:
    """It holds nothing of this site's, so it needs no token."""
    return as_json(_described() | {"servers": [{"url": request.script_root or "/"}]})


@cache
def _described() -> Schema:
    paths: dict[str, Schema] = {}
    for view, operation in OPERATIONS.items():
        path = f"{blueprint.url_prefix}{operation.rule.replace(_ID, '{id}')}"
        paths.setdefault(path, {})[operation.method.lower()] = _operation(view, operation)
    answers = {Problem, *(operation.gives for operation in OPERATIONS.values())} - {bytes}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Postbook", "version": "1"},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": schemas.components(answers),
        },
    }


def _operation(view: Callable[..., Any], operation: Operation) -> Schema:
    summary, _, more = (inspect.getdoc(view) or "").partition("\n\n")
    needs = f"Needs {' and '.join(f'`{name}`' for name in operation.needs)}." if operation.needs else ""
    gives = {MAIL: _RAW} if operation.gives is bytes else _json(schemas.ref(operation.gives))
    refusals = {str(code): _refusal(code, text) for code, text in sorted({**_REFUSALS, **operation.refusals}.items())}
    described = {
        "operationId": view.__name__,
        "summary": summary,
        "description": f"{more} {needs}".strip(),
        "parameters": [_ID_PARAMETER] * (_ID in operation.rule) + schemas.parameters(operation.query),
        "responses": {"200": {"description": "Done.", "content": gives}, **refusals},
    }
    if operation.takes:
        listed = {"type": "array", "maxItems": MOST_RECORDS, "items": schemas.any_record()}
        content = _json(listed) if operation.takes == JSON else {operation.takes: _RAW}
        described["requestBody"] = {"required": True, "content": content}
    return described


def _refusal(code: int, text: str) -> Schema:
    return {"description": text, "headers": _HEADERS.get(code, {}), "content": _json(schemas.ref(Problem))}


def _json(schema: Schema) -> Schema:
    return {JSON: {"schema": schema}}
