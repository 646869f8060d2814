from flask import Blueprint, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue, RouteCallable
from sqlalchemy import select

from webapp.db import db
from webapp.editor import template_versions
from webapp.editor.template_slots import Slot, slots
from webapp.mail.templates.defaults import LANGUAGES
from webapp.outbox import logo
from webapp.outbox.templates import Logo, language_for
from webapp.web.access import actor, needs
from webapp.web.display import site
from webapp.web.wording import editor, versions
from webapp.web.wording.forms import LogoForm
from webapp.web.wording.showing import may_edit, page_with_frame, previewed, slot_or_404

blueprint = Blueprint("templates", __name__, url_prefix="/templates")
_GROUPS = {"registration": "Events", "event": "Events", "case": "Cases"}
_OTHER = "Accounts and other mail"
_ROUTES: list[tuple[str, RouteCallable, list[str]]] = [
    ("", editor.edit, ["GET", "POST"]),
    ("/preview", editor.preview, ["POST"]),
    ("/versions", versions.versions, ["GET"]),
    ("/<int:number>", versions.version, ["GET"]),
    ("/<int:number>/revert", versions.revert, ["POST"]),
]
for _rule, _view, _methods in _ROUTES:
    blueprint.add_url_rule(f"/<name>/<language>{_rule}", view_func=needs("templates")(_view), methods=_methods)


@blueprint.context_processor
def _shared() -> dict[str, object]:
    return {"languages": LANGUAGES, "may_edit": may_edit}


@blueprint.get("")
@needs("templates")
def index() -> str:
    groups: dict[str, list[Slot]] = {group: [] for group in (*_GROUPS.values(), _OTHER)}
    for slot in filter(may_edit, slots(language_for(None, site()))):
        groups[_GROUPS.get(slot.family, _OTHER)].append(slot)
    edited = template_versions.edited([slot for language in LANGUAGES for slot in slots(language)])
    return render_template("wording/index.html", groups=groups, edited=edited)


@blueprint.route("/look", methods=["GET", "POST"])
@needs("templates")
def look() -> ResponseReturnValue:
    form = LogoForm()
    if form.validate_on_submit():
        with form.catching():
            logo.replace(form.logo.data.read(logo.MOST_BYTES + 1), actor().name)
            flash("The logo is saved. It heads every mail from now on.", "success")
            return redirect(url_for(".look"))
    slot = slot_or_404("registration.confirmed", language_for(None, site()))
    return page_with_frame(
        "wording/look.html",
        form=form,
        logo=db.session.scalar(select(Logo)),
        most_bytes=logo.MOST_BYTES,
        **previewed(slot, template_versions.in_force(slot)[0]),
    )


@blueprint.post("/logo-removal")
@needs("templates")
def remove_logo() -> ResponseReturnValue:
    logo.remove(actor().name)
    flash("The logo is removed.", "success")
    return redirect(url_for(".look"))
