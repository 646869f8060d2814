"""Editing one template: preview, test send and save."""

from flask import Response, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from webapp import records
from webapp.accounts.throttle import Limit
from webapp.db import db
from webapp.editor import template_preview, template_trial
from webapp.editor import template_versions as versions
from webapp.editor.template_slots import Slot
from webapp.errors import UserError
from webapp.mail.templates.filters import FILTERS
from webapp.web.access import actor, signed_in_user
from webapp.web.display import site
from webapp.web.wording.forms import TemplateForm
from webapp.web.wording.showing import page_with_frame, previewed, slot_to_edit, with_line

TEST_SENDS = Limit("template tests", 30, minutes=10)


def edit(name: str, language: str) -> ResponseReturnValue:
    slot = slot_to_edit(name, language)
    current, number = versions.in_force(slot)
    form = TemplateForm(data={**current._asdict(), "seen": number})
    form.offer(template_preview.recent(slot, actor()))
    action = request.form.get("action") if form.validate_on_submit() else None
    try:
        if action == "save":
            announce_saved(versions.save(slot, form.source, form.version_seen, actor().name, site()))
            return redirect(url_for(".edit", name=name, language=language))
        if action == "test":
            _send_test(slot, form)
    except versions.Overtaken:
        db.session.rollback()
        return _page(slot, form, overtaken=True)
    except UserError as refusal:
        db.session.rollback()
        form.refuse(with_line(refusal))
    return _page(slot, form)


def preview(name: str, language: str) -> str:
    slot, form = slot_to_edit(name, language), TemplateForm()
    return render_template("wording/preview.html", **previewed(slot, form.source, form.notification_id))


def announce_saved(number: int | None) -> None:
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
    current, number = versions.in_force(slot)
    return page_with_frame(
        "wording/edit.html",
        slot=slot,
        form=form,
        number=number,
        latest=versions.version(slot, number),
        # Once the author has been shown the other's text, a second save is a decision.
        seen=number if overtaken else form.version_seen,
        overwrites=versions.difference(current, form.source) if overtaken else None,
        lacks=() if template_preview.may_use_records(slot, actor()) else template_preview.opened_by(slot),
        filters=FILTERS,
        **previewed(slot, form.source, form.notification_id),
    )
