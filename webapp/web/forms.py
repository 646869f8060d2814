"""Forms, and the one way in which they apply records."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from flask import abort, flash, make_response, render_template, request
from flask_wtf import FlaskForm
from wtforms import Field, SelectChoice, SelectField, SelectMultipleField, StringField
from wtforms.widgets import CheckboxInput, TextInput

from webapp import records
from webapp.db import db
from webapp.errors import Forbidden, Refused
from webapp.mail.defaults import LANGUAGES
from webapp.web.access import actor
from webapp.web.display import plural, sentence

HANDFUL = 5


class Form(FlaskForm):
    """Records check the values, so a form needs few validators. The first two methods only add types."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)  # type: ignore[no-untyped-call]

    def validate_on_submit(self, extra_validators: Any = None) -> bool:
        return bool(super().validate_on_submit(extra_validators))  # type: ignore[no-untyped-call]

    def values(self, *without: str) -> dict[str, Any]:
        return {name: value for name, value in self.data.items() if name not in ("csrf_token", *without)}

    def refuse(self, refusal: Refused, names: Mapping[str, str] | None = None) -> None:
        """Mark the field that the refusal names. `names` gives the form's field for a record's, where they differ."""
        name = (names or {}).get(refusal.field or "", refusal.field or "")
        if name in self:
            self[name].errors = [*self[name].errors, sentence(refusal.message)]
        else:
            self.form_errors.append(sentence(str(refusal)))

    @contextmanager
    def catching(self, names: Mapping[str, str] | None = None) -> Iterator[None]:
        """A refusal inside the block ends it, undoes it and marks the form."""
        try:
            yield
        except Refused as refusal:
            if isinstance(refusal, Forbidden) and not refusal.field:
                raise
            db.session.rollback()
            self.refuse(refusal, names)


class ZoneField(StringField):
    """The field macro offers it every time zone's name."""


class LanguageField(SelectField):
    """The languages that Postbook ships, and any other that is stored already. `blank` labels the choice of none."""

    def __init__(self, label: str, blank: str | None = None, **options: Any) -> None:
        self._offered = ({"": blank} if blank else {}) | LANGUAGES
        super().__init__(label, **options)

    def process_data(self, value: str | None) -> None:
        self.data = value or next(iter(self._offered))
        self.choices = [SelectChoice(code, self._offered.get(code, code)) for code in self._offered | {self.data: ""}]


class ListField(Field):
    """Values with commas between them."""

    widget = TextInput()

    def process_formdata(self, valuelist: list[str]) -> None:
        if valuelist:
            self.data = [part.strip() for part in valuelist[0].split(",") if part.strip()]

    def _value(self) -> str:
        return ", ".join(map(str, self.data or ()))


class CheckboxesField(SelectMultipleField):
    option_widget = CheckboxInput()


def save(
    form: Form, *data: Mapping[str, Any], done: str = "Saved.", names: Mapping[str, str] | None = None
) -> records.Report | None:
    """Apply the records and say what came of it. None: show the form again."""
    choice, placed = request.form.get("mail"), records.numbered(*data)
    if choice == "edit":
        return None
    with form.catching(names):
        if choice not in ("no", "confirmed"):
            foreseen = records.preview(placed, actor(), in_page=True)
            if not foreseen.errors:
                confirm_mail(foreseen.mails)
        report = records.apply(placed, actor(), notify=choice != "no", in_page=True)
        announce(report, done)
        return report
    return None


def confirm_mail(number: int, *, quiet: bool = True) -> None:
    """Past a handful, end the request with a page that states the number and posts the same form again."""
    if number > HANDFUL and request.form.get("mail") != "confirmed":
        db.session.rollback()
        typed = [pair for pair in request.form.items(multi=True) if pair[0] not in ("mail", "csrf_token")]
        abort(make_response(render_template("confirm.html", number=number, typed=typed, quiet=quiet)))


def announce(report: records.Report, done: str) -> None:
    mail = f" {plural(report.mails, 'mail is', 'mails are')} queued." if report.mails else ""
    withheld = f" {plural(report.withheld, 'mail was', 'mails were')} not sent, as asked." if report.withheld else ""
    flash(done + mail + withheld, "success")
    for warning in report.warnings:
        flash(warning, "warning")
