"""The task's page."""

from flask import Blueprint, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import select
from wtforms import IntegerField

from webapp.jobs import schedule
from webapp.jobs.models import COUNTERS, TASK_NAME, Run
from webapp.jobs.runs import Part
from webapp.jobs.status import task_status
from webapp.jobs.tick import run_now
from webapp.web.access import actor, needs
from webapp.web.forms import Form
from webapp.web.paging import paginate

blueprint = Blueprint("task", __name__, url_prefix="/task")
_JOBS = {Part.REMINDERS: "Reminders", Part.RETRIES: "Retries and recovery", Part.RETENTION: "Retention"}


class IntervalForm(Form):
    interval = IntegerField("Interval in minutes", description="A safety net: mail still leaves when it is due.")


@blueprint.route("", methods=["GET", "POST"])
@needs("task")
def index() -> ResponseReturnValue:
    status = task_status()
    form = IntervalForm(interval=status.interval_minutes)
    if form.validate_on_submit():
        with form.catching():
            warning = schedule.set_interval(form.interval.data or 0, actor().name)
            flash("The interval is saved.", "success")
            if warning:
                flash(warning, "warning")
            return redirect(url_for(".index"))
    runs = paginate(select(Run), Run.id, per_page=25)
    return render_template(
        "task/index.html", name=TASK_NAME, status=status, jobs=_JOBS, form=form, runs=runs, counters=COUNTERS
    )


@blueprint.post("/run")
@needs("task")
def run() -> ResponseReturnValue:
    if not (ended := run_now(actor().name)):
        flash("The run is under way. It appears in the log when it has ended.", "info")
    elif ended.error:
        flash(f"The run stopped after {ended.summary}: {ended.error}", "error")
    else:
        flash(f"The run has ended: {ended.summary}.", "success")
    return redirect(url_for(".index"))
