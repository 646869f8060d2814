"""What the pages of the editor share: finding a template, and showing its preview."""

from typing import Any

from flask import Response, abort, make_response, render_template

from webapp.editor import template_slots
from webapp.editor.template_checks import Source
from webapp.editor.template_preview import preview
from webapp.editor.template_slots import Slot
from webapp.errors import UserError
from webapp.web.access import actor
from webapp.web.display import site
from webapp.web.headers import POLICY

# A frame that is given its content inherits the page's policy, and mail is styled inline.
_WITH_FRAME = POLICY.replace("style-src 'self'", "style-src 'self' 'unsafe-inline'")


def slot_or_404(name: str, language: str) -> Slot:
    return template_slots.find(name, language) or abort(404, "There is no such template.")


def may_edit(slot: Slot) -> bool:
    """Whoever words the password mail can lead its reader to hand over the link, and so take their account."""
    return slot.family != "user" or actor().can("users")


def slot_to_edit(name: str, language: str) -> Slot:
    if not may_edit(slot := slot_or_404(name, language)):
        abort(403, "Editing the invitation or the password reset also needs the users permission.")
    return slot


def previewed(slot: Slot, source: Source, notification_id: int | None = None) -> dict[str, Any]:
    """The values of wording/preview.html."""
    try:
        return {"preview": preview(slot, source, site(), actor(), notification_id), "problem": None}
    except UserError as refusal:
        return {"preview": None, "problem": with_line(refusal)}


def with_line(refusal: UserError) -> UserError:
    if not refusal.where:
        return refusal
    return UserError(f"{refusal.where.capitalize()} of the {refusal.field}: {refusal.message}", field=refusal.field)


def page_with_frame(template: str, **values: Any) -> Response:
    response = make_response(render_template(template, **values))
    response.headers["Content-Security-Policy"] = _WITH_FRAME
    return response
