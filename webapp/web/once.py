"""A form acts once. A double click or a reload sends it again unchanged, and gets the answer that the first one got."""

import hashlib
import logging
import secrets
import time
from contextlib import closing
from copy import deepcopy
from typing import Any, cast

from flask import Flask, Response, abort, current_app, g, request, session
from flask.json.tag import TaggedJSONSerializer
from sqlalchemy import event
from sqlalchemy.exc import SQLAlchemyError

from webapp.accounts.submissions import Submission
from webapp.db import db, faults, waiting
from webapp.web.access import View, rule_of

log = logging.getLogger(__name__)
FIELD = "submission"
_json = TaggedJSONSerializer()


def without_session(view: View) -> View:
    """For a sessionless view whose form holds `ui.submission()`. Every view with a session acts once unasked."""
    vars(view)["once"] = True
    return view


def install(app: Flask) -> None:
    app.after_request(_remember)
    app.jinja_env.globals.update(submission_token=new_token)


def repeat_answer() -> Response | None:
    """Runs before access is checked, since the first request may have ended the session that its twin still carries."""
    g.submission = submission = _submission()
    return _first_answer(submission) if submission else None


def claim() -> Response | None:
    """Runs last before the view, so that a request which is turned away writes nothing."""
    if not g.submission:
        return None
    if not g.submission.claim():
        if answer := _first_answer(g.submission):
            return answer
        if not g.submission.claim():
            abort(409)
    g.session_before = deepcopy(dict(session))
    db.session.info["committed"] = False
    return None


def has_committed() -> bool:
    """Whether the view has. Claiming a form commits too, but changes nothing of the user's."""
    is_claiming = g.get("submission") and "session_before" not in g
    return not is_claiming and bool(db.session.info.get("committed"))


def new_token() -> str:
    if "csrf_token" in session:
        session.setdefault("browser", secrets.token_urlsafe(16))
    return secrets.token_urlsafe(16)


def _submission() -> Submission | None:
    """It stands for this browser and all that it sent, so a form that is corrected and sent again is a new one."""
    rule = rule_of(request.endpoint)
    if request.method != "POST" or not rule:
        return None
    view = current_app.view_functions[request.endpoint or ""]
    browser = session.get("browser") if rule.csrf else hasattr(view, "once")
    if not (browser and request.form.get(FIELD)):
        return None
    sent: list[object] = [browser, request.full_path, *request.form.items(multi=True)]
    for name, file in request.files.items(multi=True):
        sent.append((name, file.filename, hashlib.file_digest(cast(Any, file.stream), "sha256").digest()))
        file.seek(0)
    return Submission(ascii(sent))


def _first_answer(submission: Submission) -> Response | None:
    if (stored := submission.read()) == "":
        with closing(waiting.Wait(time.monotonic())) as wait:
            while (stored := submission.read()) == "":
                if not wait.may_go_on():
                    abort(409)
                db.session.rollback()
                time.sleep(0.05)
    if stored is None:
        return None
    answer = _json.loads(stored)
    if session.get("_user_id") not in answer["users"]:
        return None
    # A browser drops the first answer of a double click, and with it the cookie that holds a sign-in or a message.
    for name in answer["removed"]:
        session.pop(name, None)
    session.update(answer["changed"])
    return Response(answer["body"], answer["status"], answer["headers"])


def _remember(response: Response) -> Response:
    """A request that committed nothing is forgotten, so that it can be tried again. So is a download."""
    if (before := g.pop("session_before", None)) is None:
        return response
    if "browser" in before:
        session.setdefault("browser", before["browser"])  # Signing in or out empties the session.
    acted = response.status_code < 400 and db.session.info["committed"]
    try:
        db.session.rollback()
        if acted and not (response.is_streamed or response.direct_passthrough):
            g.submission.store(_json.dumps(_answer(response, before)))
        else:
            g.submission.release()
    except SQLAlchemyError as error:
        # The answer still goes out, as the change itself may well be saved.
        log.error("A form's answer could not be stored: %s", faults.for_operator(error))
    return response


def _answer(response: Response, before: dict[str, Any]) -> dict[str, Any]:
    return {
        "status": response.status_code,
        "headers": list(response.headers),
        "body": response.get_data(as_text=True),
        "users": [before.get("_user_id"), session.get("_user_id")],
        "changed": {name: value for name, value in session.items() if before.get(name) != value},
        "removed": [name for name in before if name not in session],
    }


@event.listens_for(db.session, "after_commit")
def _note_commit(database_session: Any) -> None:
    database_session.info["committed"] = True
