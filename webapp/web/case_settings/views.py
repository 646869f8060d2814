"""Who is told what, the statuses, and when reminders and digests go."""

from flask import Blueprint, redirect, render_template, url_for
from flask.typing import ResponseReturnValue
from wtforms import IntegerField, SelectChoice, StringField, TextAreaField

from webapp.cases import rules
from webapp.cases.models import Side
from webapp.web.access import needs
from webapp.web.display import site
from webapp.web.forms import CheckboxesField, Form, save

blueprint = Blueprint("case_settings", __name__, url_prefix="/settings/cases")
_LISTS = ("case_outstanding_statuses", "case_closed_statuses")


class CaseSettingsForm(Form):
    mail_on = CheckboxesField(choices=[SelectChoice(name, name) for name in rules.SWITCHES])
    case_outstanding_statuses = TextAreaField("Outstanding", description="One on each line.", render_kw={"rows": 5})
    case_closed_statuses = TextAreaField("Closed", description="These get no reminders.", render_kw={"rows": 5})
    case_due_days = IntegerField("Due soon, in days", description="0 reminds on the day itself.")
    case_overdue_repeat_days = IntegerField("Repeat overdue, in days", description="0 reminds once.")
    case_scan_size = IntegerField("Cases in one run", description="The rest wait for the next run.")
    case_link_days = IntegerField("A client's link works for, in days")
    case_digest_time = StringField(
        "Daily digest at", description="In the site's time zone.", render_kw={"type": "time"}
    )


@blueprint.route("", methods=["GET", "POST"])
@needs("settings")
def index() -> ResponseReturnValue:
    chosen = site().settings
    shown = chosen.model_dump() | {name: "\n".join(getattr(chosen, name)) for name in _LISTS}
    shown["mail_on"] = [name for name in rules.SWITCHES if name not in chosen.case_mail_off]
    form = CaseSettingsForm(data=shown | {"case_digest_time": f"{chosen.case_digest_time:%H:%M}"})
    if form.validate_on_submit():
        values = form.values("mail_on")
        values |= {name: [line for line in (values[name] or "").splitlines() if line.strip()] for name in _LISTS}
        values["case_mail_off"] = [name for name in rules.SWITCHES if name not in (form.mail_on.data or [])]
        if save(form, {"type": "settings", **values}):
            return redirect(url_for("case_settings.index"))
    return render_template("cases/settings.html", form=form, rules=rules, sides=list(Side))
