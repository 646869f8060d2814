"""A client's own page. The token in its address is the only proof, so it needs no account and no cookie."""

from functools import partial
from typing import Any

from flask import Blueprint, Response, abort, make_response, redirect, request, url_for
from flask.typing import ResponseReturnValue
from flask_wtf.file import FileField
from sqlalchemy import select
from werkzeug.exceptions import RequestEntityTooLarge

from webapp import clock
from webapp.cases import links, shown
from webapp.cases.models import Case, Document
from webapp.cases.recipients import client_of
from webapp.db import db
from webapp.errors import UserError
from webapp.mail.dates import format_when
from webapp.mail.templates.defaults import LANGUAGES, base_language
from webapp.operations.large_requests import Busy
from webapp.outbox.composing.templates import language_for
from webapp.records import case_client
from webapp.records.case_client import TooOften
from webapp.records.case_items import LARGEST_DOCUMENT
from webapp.web import once, oversize
from webapp.web.access import sessionless
from webapp.web.cases import documents
from webapp.web.cases.forms import Creating, TextField
from webapp.web.display import render_in, site
from webapp.web.intake import LARGEST_REQUEST
from webapp.web.paging import paginate

blueprint = Blueprint("client", __name__, url_prefix=links.PATH.rstrip("/"))


class ReplyForm(Creating):
    class Meta:
        csrf = False

    text = TextField()
    content = FileField()


@blueprint.after_request
def _keep_the_link_private(response: Response) -> Response:
    response.headers["Referrer-Policy"] = "no-referrer"
    return response


@blueprint.get("/<token>")
@sessionless
def show(token: str) -> ResponseReturnValue:
    return _page(_open(token), ReplyForm())


@blueprint.post("/<token>")
@sessionless
def reply(token: str) -> ResponseReturnValue:
    _visit(token)  # Only a client's upload is read.
    request.max_content_length = LARGEST_REQUEST
    try:
        form = ReplyForm()
    except RequestEntityTooLarge:
        return _page(_open(token), ReplyForm(formdata=None), "too_large"), 413
    try:
        oversize.take_turn()
    except Busy:
        return _page(_open(token, form.text.data), form, "busy"), 503
    case = _open(token, form.text.data)
    if not (items := _items(form, case)):
        return _page(case, form, "empty"), 400
    if len(items[-1].get("content", b"")) > LARGEST_DOCUMENT:
        return _page(case, form, "too_large"), 413
    try:
        case_client.send_in(case, items)
    except TooOften:
        return _page(case, form, "too_often"), 429
    except UserError as refusal:
        if refusal.field not in ("text", "name"):
            raise
        return _page(case, form, f"bad_{refusal.field}"), 400
    return redirect(url_for("client.show", token=token, sent=1))


@blueprint.post("/<token>/renew")
@sessionless
@once.without_session
def renew(token: str) -> ResponseReturnValue:
    case = _visit(token).case
    try:
        case_client.ask_for_link(case)
    except TooOften:
        return _expired(case, token, outcome="enough_links"), 429
    return _expired(case, token, outcome="renewed")


@blueprint.get("/<token>/documents/<int:document_id>")
@sessionless
def download(token: str, document_id: int) -> ResponseReturnValue:
    document = db.session.scalar(select(Document).filter_by(id=document_id, case_id=_open(token).id))
    return documents.download(document) if document and document.shown else _not_found()


def _visit(token: str) -> links.Visit:
    return links.visit(token, site(), clock.now()) or abort(_not_found())


def _open(token: str, unsent: str | None = None) -> Case:
    case, expired = _visit(token)
    if expired:
        abort(make_response(_expired(case, token, unsent=unsent), 410))
    return case


def _items(form: ReplyForm, case: Case) -> list[dict[str, Any]]:
    items = [form.new("message", case=case.ref, text=form.text.data)] if (form.text.data or "").strip() else []
    if form.content.data:
        items.append(form.new("document", case=case.ref, visible=True, **documents.uploaded(form.content.data)))
    return items


def _language(case: Case) -> str:
    return language_for(client_of(case).language, site())


def _page(case: Case, form: ReplyForm, problem: str | None = None) -> str:
    """The template is given only what the client may see, never the case itself."""
    everything, language = shown.listing(case.id), _language(case)
    zone = client_of(case).timezone or site().settings.timezone
    page = paginate(select(everything), everything.c.created_at, everything.c.type, everything.c.id)
    return render_in(
        language,
        "client/show.html",
        title=case.title,
        status=case.status,
        page=page,
        to_do=shown.awaited(case),
        when=partial(format_when, zone=zone, language=language),
        size=partial(documents.size_in_words, language=language),
        form=form,
        problem=problem,
    )


def _expired(case: Case, token: str, outcome: str | None = None, unsent: str | None = None) -> str:
    return render_in(_language(case), "client/expired.html", token=token, outcome=outcome, unsent=unsent)


def _not_found() -> Response:
    """In the browser's language: the case's would say something of whoever is its client now."""
    wanted = (base_language(code) for code in request.accept_languages.values())
    language = language_for(next((code for code in wanted if code in LANGUAGES), None), site())
    return make_response(render_in(language, "client/unknown.html"), 404)
