"""Settings, the test mail, and ending a pause."""

from flask import Blueprint, flash, redirect, request, url_for
from flask.typing import ResponseReturnValue
from wtforms import EmailField

from webapp import clock
from webapp.delivery.routing import Routing
from webapp.jobs.status import task_status
from webapp.outbox import pauses
from webapp.web.access import actor, needs, signed_in_user
from webapp.web.display import site
from webapp.web.forms import Form
from webapp.web.intake import id_arg
from webapp.web.senders.views import SenderField
from webapp.web.settings import trial
from webapp.web.settings.forms import SECTIONS, FallbackSection
from webapp.web.settings.sections import settings_page

blueprint = Blueprint("settings", __name__, url_prefix="/settings")


class TestMailForm(Form):
    to = EmailField("Send a test mail to")
    sender = SenderField("From")


@blueprint.route("", methods=["GET", "POST"])
@needs("settings")
def index() -> ResponseReturnValue:
    return _page(TestMailForm(formdata=None, to=signed_in_user().email))


@blueprint.post("/test")
@needs("settings")
def test_mail() -> ResponseReturnValue:
    form = TestMailForm()
    if form.validate_on_submit():
        with form.catching():
            return redirect(url_for(".index", test=trial.send(form.to.data or "", form.sender.data)))
    return _page(form)


@blueprint.post("/resume")
@needs("settings")
def resume() -> ResponseReturnValue:
    pauses.resume_by_hand(actor().name, only=request.form.get("account"))
    flash("The pause is ended.", "success")
    return redirect(url_for(".index"))


def _page(test_form: TestMailForm) -> ResponseReturnValue:
    shown = {
        "status": task_status(),
        "routing": Routing(site(), clock.now()),
        "tested": trial.outcome(id_arg("test")),
    }
    sections = (*SECTIONS, FallbackSection)
    return settings_page(sections, "settings/index.html", test_form=test_form, action=url_for(".index"), **shown)
