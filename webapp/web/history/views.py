"""The list of mail, and its export."""

from collections.abc import Iterable

from flask import Blueprint, Response, redirect, render_template, request, stream_with_context
from flask.typing import ResponseReturnValue
from sqlalchemy import select

from webapp import audit, clock
from webapp.db import db
from webapp.db.bulk import among
from webapp.errors import Refused
from webapp.evidence import filters, lookup, spreadsheet, visibility, why_mail
from webapp.outbox.models import Note, Notification
from webapp.web.access import actor, needs
from webapp.web.display import url_with, viewer_zone
from webapp.web.history import actions, message, naming
from webapp.web.history.forms import FilterForm
from webapp.web.paging import paginate

blueprint = Blueprint("history", __name__, url_prefix="/history")
blueprint.add_app_template_global(naming.named)
blueprint.add_app_template_global(why_mail.label_of, "kind_label")
for _rule, _view in message.ROUTES.items():
    blueprint.get(_rule)(needs("history")(_view))
for _rule, _action in actions.ROUTES.items():
    blueprint.post(_rule)(needs("resend")(_action))


@blueprint.app_template_global()
def may_read(mail: Notification) -> bool:
    return visibility.may_read(actor(), mail)


@blueprint.app_template_global()
def bounced(mails: Iterable[Notification]) -> set[int]:
    notes = select(Note.notification_id).where(among(Note.notification_id, [mail.id for mail in mails]))
    # The kind is read, not asked for, so that SQLite takes the index of notifications.
    return {one for one, kind in db.session.execute(notes.add_columns(Note.kind)) if kind == "bounce"}


@blueprint.get("")
@needs("history")
def index() -> ResponseReturnValue:
    form, given = FilterForm(request.args), filters.given(request.args)
    try:
        chosen = filters.parse(given, viewer_zone())
        if topic := form.chosen_event():
            return redirect(url_with(topic=topic, event=None))
    except Refused as refusal:
        form.refuse(refusal)
        return render_template("history/index.html", form=form, given=given), 200 if form.events.rows else 400
    found = lookup.find(chosen, actor())
    page = paginate(select(Notification).where(*found.conditions), Notification.id)
    return render_template("history/index.html", form=form, given=given, found=found, page=page)


@blueprint.get("/export.csv")
@needs("history")
def export() -> Response:
    given = filters.given(request.args)
    found = lookup.find(filters.parse(given, viewer_zone()), who := actor())
    audit.record(who.name, "history exported", f"{found} notifications: {filters.described(given)}")
    db.session.commit()
    response = Response(stream_with_context(spreadsheet.lines(found.conditions, who)), mimetype="text/csv")
    response.headers.set("Content-Disposition", "attachment", filename=f"history-{clock.now():%Y-%m-%d}.csv")
    return response
