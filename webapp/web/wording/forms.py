from flask_wtf.file import FileField, FileRequired
from wtforms import IntegerField, SelectChoice, SelectField, StringField, TextAreaField
from wtforms.widgets import HiddenInput

from webapp.editor.template_checks import Source
from webapp.outbox.models import Notification
from webapp.web.forms import Form


class SeenForm(Form):
    has_own_version = True

    seen = IntegerField(widget=HiddenInput(), default=-1)  # The version in force when the page was opened.

    @property
    def version_seen(self) -> int:
        return -1 if self.seen.data is None else self.seen.data


class TemplateForm(SeenForm):
    subject = StringField("Subject", render_kw={"autocomplete": "off"})
    body = TextAreaField("Body", render_kw={"rows": 25})
    # The offer moves on as mail is sent, so the preview judges the choice.
    record = SelectField("Preview with", validate_choice=False)

    @property
    def source(self) -> Source:
        return Source.typed(self.subject.data or "", self.body.data or "")

    @property
    def notification_id(self) -> int | None:
        chosen = self.record.data or ""
        return int(chosen) if chosen.isdecimal() and len(chosen) < 19 else None

    def offer(self, mails: list[Notification]) -> None:
        labels = {str(mail.id): f"{mail.id} · {mail.to_name or mail.to_address}: {mail.subject}"[:80] for mail in mails}
        if self.notification_id:
            labels.setdefault(str(self.notification_id), f"Notification {self.notification_id}")
        self.record.choices = [SelectChoice(*pair) for pair in ({"": "Sample values"} | labels).items()]


class LogoForm(Form):
    logo = FileField("Logo", [FileRequired("Choose a file.")], render_kw={"accept": "image/png,image/jpeg,image/gif"})
