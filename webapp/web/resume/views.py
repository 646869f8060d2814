"""The page that leads from signing in back to the form."""

from flask import Blueprint, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from webapp.web.access import actor, signed_in
from webapp.web.resume import keeping

blueprint = Blueprint("resume", __name__, url_prefix="/resume")
blueprint.add_app_template_global(keeping.owner_token)


@blueprint.get("/<secret>")
@signed_in
def show(secret: str) -> ResponseReturnValue:
    if (kept := keeping.find(secret)) and kept.user_id == actor().user_id:
        return render_template("resume/show.html", kept=kept)
    flash("The form was not saved. What was typed is kept for a day, and only for the user who typed it.", "warning")
    return redirect(url_for("start"))
