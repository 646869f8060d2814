"""The page of results."""

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from webapp.history import search
from webapp.people import opting
from webapp.web.access import actor, needs

blueprint = Blueprint("search", __name__, url_prefix="/search")
blueprint.add_app_template_global(opting.blocks_on)


@blueprint.get("")
@needs("history", "events", "cases")
def index() -> ResponseReturnValue:
    text = request.args.get("q", "").strip()
    if mail := search.by_message_id(text, actor()):
        return redirect(url_for("history.show", notification_id=mail.id))
    return render_template("search/index.html", text=text, results=search.search(text, actor()))
