"""The pages of the template editor: the list, the logo, editing with a preview, and earlier versions."""

from typing import Any

from flask import Blueprint, Response, abort, flash, make_response, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import select

from webapp import records
from webapp.accounts.throttle import Limit
from webapp.db import db
from webapp.editor import logo, template_preview, template_slots, template_trial, template_versions
from webapp.editor.template_checks import Source
from webapp.editor.template_slots import Slot, slots
from webapp.errors import UserError
from webapp.mail.templates.defaults import LANGUAGES
from webapp.mail.templates.syntax import FILTERS
from webapp.outbox.composing.templates import Logo, TemplateVersion, language_for
from webapp.web.access import actor, needs, signed_in_user
from webapp.web.display import site
from webapp.web.headers import POLICY
from webapp.web.paging import paginate
from webapp.web.wording.forms import LogoForm, SeenForm, TemplateForm

blueprint = Blueprint("templates", __name__, url_prefix="/templates")
_GROUPS = {"registration": "Events", "event": "Events", "case": "Cases"}
_OTHER = "Accounts and other mail"
TEST_SENDS = Limit("template tests", 30, minutes=10)
# A frame that is given its content inherits the page's policy, and mail is styled inline.
_WITH_FRAME = POLICY.replace("style-src 'self'", "style-src 'self' 'unsafe-inline'")


@blueprint.context_processor
def _shared() -> dict[str, object]:
    return {"languages": LANGUAGES, "may_edit": _may_edit}


@blueprint.get("")
@needs("templates")
def index() -> str:
    groups: dict[str, list[Slot]] = {group: [] for group in (*_GROUPS.values(), _OTHER)}
    for slot in filter(_may_edit, slots(language_for(None, site()))):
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
    slot = _slot_or_404("registration.confirmed", language_for(None, site()))
    return _page_with_frame(
        "wording/look.html",
        form=form,
        logo=db.session.scalar(select(Logo)),
        most_bytes=logo.MOST_BYTES,
        **_previewed(slot, template_versions.in_force(slot)[0]),
    )


@blueprint.post("/logo-removal")
@needs("templates")
def remove_logo() -> ResponseReturnValue:
    logo.remove(actor().name)
    flash("The logo is removed.", "success")
    return redirect(url_for(".look"))


@blueprint.route("/<name>/<language>", methods=["GET", "POST"])
@needs("templates")
def edit(name: str, language: str) -> ResponseReturnValue:
    slot = _slot_to_edit(name, language)
    current, number = template_versions.in_force(slot)
    form = TemplateForm(data={**current._asdict(), "seen": number})
    form.offer(template_preview.recent(slot, actor()))
    action = request.form.get("action") if form.validate_on_submit() else None
    try:
        if action == "save":
            _announce_saved(template_versions.save(slot, form.source, form.version_seen, actor().name, site()))
            return redirect(url_for(".edit", name=name, language=language))
        if action == "test":
            _send_test(slot, form)
    except template_versions.Overtaken:
        db.session.rollback()
        return _page(slot, form, overtaken=True)
    except UserError as refusal:
        db.session.rollback()
        form.refuse(_with_line(refusal))
    return _page(slot, form)


@blueprint.post("/<name>/<language>/preview")
@needs("templates")
def preview(name: str, language: str) -> str:
    slot, form = _slot_to_edit(name, language), TemplateForm()
    return render_template("wording/preview.html", **_previewed(slot, form.source, form.notification_id))


@blueprint.get("/<name>/<language>/versions")
@needs("templates")
def versions(name: str, language: str) -> str:
    slot = _slot_or_404(name, language)
    page = paginate(template_versions.versions_of(slot), TemplateVersion.id)
    return render_template("wording/versions.html", slot=slot, page=page, in_force=template_versions.in_force(slot)[1])


@blueprint.get("/<name>/<language>/<int:number>")
@needs("templates")
def version(name: str, language: str, number: int) -> ResponseReturnValue:
    slot = _slot_or_404(name, language)
    source, (current, in_force) = _source_or_404(slot, number), template_versions.in_force(slot)
    return _page_with_frame(
        "wording/version.html",
        slot=slot,
        number=number,
        in_force=in_force,
        source=source,
        saved=template_versions.version(slot, number),
        changes=template_versions.difference(_source_or_404(slot, number - 1), source) if number else None,
        reverting=template_versions.difference(current, source),
        **_previewed(slot, source),
    )


@blueprint.post("/<name>/<language>/<int:number>/revert")
@needs("templates")
def revert(name: str, language: str, number: int) -> ResponseReturnValue:
    slot = _slot_to_edit(name, language)
    source, seen = _source_or_404(slot, number), SeenForm().version_seen
    try:
        _announce_saved(template_versions.save(slot, source, seen, actor().name, site(), reverts_to=number))
    except UserError as refusal:
        db.session.rollback()
        flash(_with_line(refusal).message, "error")
        return redirect(url_for(".version", name=name, language=language, number=number))
    return redirect(url_for(".edit", name=name, language=language))


def _slot_or_404(name: str, language: str) -> Slot:
    return template_slots.find(name, language) or abort(404, "There is no such template.")


def _may_edit(slot: Slot) -> bool:
    """Whoever words the password mail can lead its reader to hand over the link, and so take their account."""
    return slot.family != "user" or actor().can("users")


def _slot_to_edit(name: str, language: str) -> Slot:
    if not _may_edit(slot := _slot_or_404(name, language)):
        abort(403, "Editing the invitation or the password reset also needs the users permission.")
    return slot


def _previewed(slot: Slot, source: Source, notification_id: int | None = None) -> dict[str, Any]:
    """The values of wording/preview.html."""
    try:
        return {"preview": template_preview.preview(slot, source, site(), actor(), notification_id), "problem": None}
    except UserError as refusal:
        return {"preview": None, "problem": _with_line(refusal)}


def _with_line(refusal: UserError) -> UserError:
    if not refusal.where:
        return refusal
    return UserError(f"{refusal.where.capitalize()} of the {refusal.field}: {refusal.message}", field=refusal.field)


def _page_with_frame(template: str, **values: Any) -> Response:
    response = make_response(render_template(template, **values))
    response.headers["Content-Security-Policy"] = _WITH_FRAME
    return response


def _source_or_404(slot: Slot, number: int) -> Source:
    return template_versions.source_of(slot, number) or abort(404, "This template has no such version.")


def _announce_saved(number: int | None) -> None:
    if number:
        flash(f"Saved as version {number}. It applies from now on, to waiting mail too.", "success")
    else:
        flash("That text is already in use, so no version was made.", "info")


def _send_test(slot: Slot, form: TemplateForm) -> None:
    user = signed_in_user()
    draft = template_trial.draft(slot, form.source, user, site())
    TEST_SENDS.take(str(user.id))
    with records.changing(actor()) as change:
        change.send(draft)
    flash(f"A test with sample values is queued for {user.email}. The template is not saved.", "success")


def _page(slot: Slot, form: TemplateForm, *, overtaken: bool = False) -> Response:
    current, number = template_versions.in_force(slot)
    return _page_with_frame(
        "wording/edit.html",
        slot=slot,
        form=form,
        number=number,
        latest=template_versions.version(slot, number),
        # Once the author has been shown the other's text, a second save is a decision.
        seen=number if overtaken else form.version_seen,
        overwrites=template_versions.difference(current, form.source) if overtaken else None,
        lacks=() if template_preview.may_use_records(slot, actor()) else template_preview.opened_by(slot),
        filters=FILTERS,
        **_previewed(slot, form.source, form.notification_id),
    )
