import hmac
import logging

from flask import Blueprint, Response, abort, request
from prometheus_client import CONTENT_TYPE_LATEST
from sqlalchemy.exc import SQLAlchemyError

from webapp import clock, config, settings
from webapp.db import faults, waiting
from webapp.jobs import troubles
from webapp.jobs.troubles import Level
from webapp.operations import metrics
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
    waiting.limit_statements(troubles.MONITOR_SECONDS)
    found = troubles.find(settings.site(), clock.now())
    alarms = [trouble.summary for trouble in found if trouble.level == Level.ALARM]
    warnings = [f"warning: {trouble.summary}" for trouble in found if trouble.level != Level.ALARM]
    return _text("\n".join([*(alarms or ["ok"]), *warnings]), 503 if alarms else 200)


@blueprint.get("/metrics")
@sessionless
def prometheus() -> Response:
    if not (token := config.current().metrics_token):
        abort(404)
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode(), token.encode()):
        return Response("send METRICS_TOKEN as a bearer token\n", 401, {"WWW-Authenticate": "Bearer"}, "text/plain")
    waiting.limit_statements(troubles.MONITOR_SECONDS)
    return Response(metrics.exposition(), content_type=CONTENT_TYPE_LATEST)


@blueprint.errorhandler(SQLAlchemyError)
def database_is_away(error: SQLAlchemyError) -> Response:
    log.warning("%s", faults.for_operator(error))
    return _text(troubles.of_error(error).summary, 503)


def _text(text: str, status: int = 200) -> Response:
    return Response(f"{text}\n", status, mimetype="text/plain")
