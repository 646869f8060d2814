from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import Integer, cast, func, or_, select

from webapp import audit
from webapp.db import db
from webapp.db.search import contains
from webapp.outbox import suppressions
from webapp.outbox.models import Notification
from webapp.outbox.suppressions import Scope, Suppression
from webapp.people.models import Person
from webapp.web.access import actor, needs
from webapp.web.paging import paginate

blueprint = Blueprint("suppressions", __name__, url_prefix="/suppressions")


@blueprint.get("")
@needs("settings")
def index() -> str:
    return _list(Scope.SUPPRESSED)


@blueprint.get("/opt-outs")
@needs("settings")
def opt_outs() -> str:
    return _list(Scope.OPT_OUT)


@blueprint.post("/undo")
@needs("settings")
def undo() -> ResponseReturnValue:
    """Only a suppression. An opt-out is the recipient's own to take back."""
    try:
        key = bytes.fromhex(request.form["key"])
    except ValueError:
        abort(400, "This names no entry of the list.")
    if entry := db.session.get(Suppression, (key, Scope.SUPPRESSED, "")):
        address = entry.address or "an erased address"
        audit.record(actor().name, "suppression undone", f"{address}: {entry.reason}")
        suppressions.lift(key, Scope.SUPPRESSED)
        db.session.commit()
        flash(f"Mail can go to {address} again. What was skipped meanwhile is not sent by itself.", "success")
    else:
        flash("That address is no longer on the list.", "info")
    return redirect(url_for(".index", q=request.form.get("q") or None))


def _list(scope: Scope) -> str:
    """A whole address finds its entry by its hash too, which is the only way to an erased one."""
    wanted = request.args.get("q", "").strip()
    matches = or_(
        contains(wanted, Suppression.address, Suppression.reason, Person.email),
        Suppression.key == suppressions.address_key(wanted),
    )
    query = select(Suppression, Notification.id, Person).outerjoin(
        Notification, Notification.id == Suppression.notification_id
    )
    chooser = cast(func.nullif(func.replace(Suppression.chosen_by, "person:", ""), ""), Integer)
    query = query.outerjoin(Person, Person.id == chooser)
    order = (Suppression.created_at, func.coalesce(Suppression.address, ""), Suppression.chosen_by)
    page = paginate(query.where(Suppression.scope == scope, matches), *order)
    return render_template("suppressions/index.html", page=page, suppressed=scope == Scope.SUPPRESSED, wanted=wanted)
