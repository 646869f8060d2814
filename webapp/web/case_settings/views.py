"""Who is told what, the statuses, and when reminders and digests go."""

from collections.abc import Collection

from flask import Blueprint, redirect, request, url_for
from flask.typing import ResponseReturnValue
from wtforms import IntegerField, SelectChoice, TimeField

from webapp.cases import rules
from webapp.cases.models import Side
from webapp.web.access import needs
from webapp.web.display import site
from webapp.web.forms import CheckboxesField, Form, ListField, save
from webapp.web.settings.sections import Section, settings_page

blueprint = Blueprint("case_settings", __name__, url_prefix="/settings/cases")


class ToldForm(Form):
    mail_on = CheckboxesField(choices=[SelectChoice(name) for name in rules.SWITCHES])


class StatusSection(Section):
    key, title = "statuses", "Statuses"
    lead = "With commas between. One that a case has cannot be removed."

    case_outstanding_statuses = ListField("Outstanding", description="These cases get reminders.")
    case_closed_statuses = ListField("Closed")


class ReminderSection(Section):
    key, title = "reminders", "Reminders"
    lead = "For staff alone. Their switch is under General."

    case_due_days = IntegerField("Days before the due date", description="0: on the day itself.")
    case_overdue_repeat_days = IntegerField("Days between overdue reminders", description="0: remind once.")
    case_scan_size = IntegerField("Cases in one run", description="The rest wait for the next run.")


class LinkSection(Section):
    key, title = "links", "Links and digests"
    lead = "The client's page, and the daily mail that staff can choose."

    case_link_days = IntegerField("Days that a client's link works")
    case_digest_time = TimeField("Daily digest at", description="In the site's time zone.")


@blueprint.route("", methods=["GET", "POST"])
@needs("settings")
def index() -> ResponseReturnValue:
    posted = request.form.get("section") == "told"
    told = ToldForm(formdata=request.form if posted else None, mail_on=_others(site().settings.case_mail_off))
    record = {"type": "settings", "case_mail_off": _others(told.mail_on.data or ())}
    if posted and told.validate_on_submit() and save(told, record):
        return redirect(url_for(".index"))
    sections = (StatusSection, ReminderSection, LinkSection)
    return settings_page(sections, "cases/settings.html", told=told, rules=rules, sides=list(Side))


def _others(switches: Collection[str]) -> list[str]:
    return [name for name in rules.SWITCHES if name not in switches]
