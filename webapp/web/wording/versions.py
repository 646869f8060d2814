"""A template's versions, and going back to one."""

from flask import abort, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from webapp.db import db
from webapp.editor import template_versions as stored
from webapp.editor.template_checks import Source
from webapp.editor.template_slots import Slot
from webapp.errors import UserError
from webapp.outbox.templates import TemplateVersion
from webapp.web.access import actor
from webapp.web.display import site
from webapp.web.paging import paginate
from webapp.web.wording.editor import announce_saved
from webapp.web.wording.forms import SeenForm
from webapp.web.wording.showing import page_with_frame, previewed, slot_or_404, slot_to_edit, with_line


def versions(name: str, language: str) -> str:
    slot = slot_or_404(name, language)
    page = paginate(stored.versions_of(slot), TemplateVersion.id)
    return render_template("wording/versions.html", slot=slot, page=page, in_force=stored.in_force(slot)[1])


def version(name: str, language: str, number: int) -> ResponseReturnValue:
    slot = slot_or_404(name, language)
    source, (current, in_force) = _source_or_404(slot, number), stored.in_force(slot)
    return page_with_frame(
        "wording/version.html",
        slot=slot,
        number=number,
        in_force=in_force,
        source=source,
        saved=stored.version(slot, number),
        changes=stored.difference(_source_or_404(slot, number - 1), source) if number else None,
        reverting=stored.difference(current, source),
        **previewed(slot, source),
    )


def revert(name: str, language: str, number: int) -> ResponseReturnValue:
    slot = slot_to_edit(name, language)
    source, seen = _source_or_404(slot, number), SeenForm().version_seen
    try:
        announce_saved(stored.save(slot, source, seen, actor().name, site(), reverts_to=number))
    except UserError as refusal:
        db.session.rollback()
        flash(with_line(refusal).message, "error")
        return redirect(url_for(".version", name=name, language=language, number=number))
    return redirect(url_for(".edit", name=name, language=language))


def _source_or_404(slot: Slot, number: int) -> Source:
    return stored.source_of(slot, number) or abort(404, "This template has no such version.")
