"""The list of mail, and one mail."""

from flask import Blueprint, render_template, request
from sqlalchemy import select

from webapp.db import db
from webapp.evidence import filters, visibility
from webapp.outbox.kinds import KINDS
from webapp.outbox.models import Notification
from webapp.web.access import actor, needs
from webapp.web.display import viewer_zone
from webapp.web.paging import paginate

blueprint = Blueprint("history", __name__, url_prefix="/history")


@blueprint.app_template_global()
def may_read(mail: Notification) -> bool:
    return visibility.may_read(actor(), mail)


@blueprint.app_template_global()
def kind_label(kind: str) -> str:
    return KINDS[kind].label if kind in KINDS else kind


@blueprint.get("")
@needs("history")
def index() -> str:
    conditions = filters.parse(request.args, viewer_zone()).conditions(actor())
    return render_template(
        "history/index.html", page=paginate(select(Notification).where(*conditions), Notification.id)
    )


@blueprint.get("/<bigint:notification_id>")
@needs("history")
def show(notification_id: int) -> str:
    return render_template("history/show.html", mail=db.get_or_404(Notification, notification_id))
