"""The audit log."""

from flask import Blueprint, render_template, request
from sqlalchemy import func, select

from webapp.audit import AuditEntry
from webapp.db import db
from webapp.db.search import contains
from webapp.web.access import actor, needs
from webapp.web.paging import paginate

blueprint = Blueprint("audit", __name__, url_prefix="/audit")


@blueprint.get("")
@needs("settings", "users")
def index() -> str:
    found = select(AuditEntry).where(contains(request.args.get("q", ""), AuditEntry.actor, AuditEntry.detail))
    if action := request.args.get("action"):
        found = found.where(AuditEntry.action == action)
    if not actor().can("cases"):
        found = found.where(~func.coalesce(AuditEntry.about, "").startswith("case:"))
    actions = db.session.scalars(select(AuditEntry.action).distinct().order_by(AuditEntry.action)).all()
    return render_template("audit/index.html", page=paginate(found, AuditEntry.id), actions=actions)
