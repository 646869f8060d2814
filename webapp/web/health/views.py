import hmac
import logging

from flask import Blueprint, Response, abort, request
from prometheus_client import CONTENT_TYPE_LATEST
from sqlalchemy.exc import SQLAlchemyError

from webapp import clock, config, settings
from webapp.operations import metrics, monitor
from webapp.web.access import sessionless

log = logging.getLogger(__name__)
blueprint = Blueprint("health", __name__)


@blueprint.get("/healthz")
@sessionless
def web() -> Response:
    settings.current()
    return _text("ok")


@blueprint.get("/healthz/mail")
@sessionless
def mail() -> Response:
    troubles = monitor.troubles(settings.site(), clock.now())
    return _text("\n".join(troubles), 503) if troubles else _text("ok")


@blueprint.get("/metrics")
@sessionless
def prometheus() -> Response:
    if not (token := config.current().metrics_token):
        abort(404)
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode(), token.encode()):
        return Response("send METRICS_TOKEN as a bearer token\n", 401, {"WWW-Authenticate": "Bearer"}, "text/plain")
    return Response(metrics.exposition(), content_type=CONTENT_TYPE_LATEST)


@blueprint.errorhandler(SQLAlchemyError)
def database_is_away(error: SQLAlchemyError) -> Response:
    log.warning("The database cannot be used: %s", str(error).partition("\n")[0])
    return _text("the database cannot be used", 503)


def _text(text: str, status: int = 200) -> Response:
    return Response(f"{text}\n", status, mimetype="text/plain")
