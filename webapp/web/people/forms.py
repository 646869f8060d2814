"""The forms of a person and of a notice to them."""

from wtforms import BooleanField, EmailField, SelectChoice, SelectField, StringField, TextAreaField, ValidationError

from webapp.mail.defaults import LANGUAGES
from webapp.people.models import Person
from webapp.web.editing import RecordForm
from webapp.web.forms import ZoneField


class PersonForm(RecordForm):
    name = StringField("Name")
    email = EmailField("Email address")
    language = SelectField("Language of their mail", validate_choice=False)
    timezone = ZoneField("Time zone", description="If it differs from an event's, their mail shows both times.")
    active = BooleanField("Active", default=True, description="Someone who is not active gets no mail.")
    verified = BooleanField("Verified", default=True, description="Someone who is not verified gets no reminders.")

    def __init__(self, person: Person | None) -> None:
        super().__init__(obj=person)
        theirs = {person.language: person.language} if person and person.language else {}
        offered = {"": "The site's"} | theirs | LANGUAGES
        self.language.choices = [SelectChoice(code, name) for code, name in offered.items()]

    def validate_name(self, _field: StringField) -> None:
        if not ((self.name.data or "").strip() or (self.email.data or "").strip()):
            raise ValidationError("Give a name or an address.")


class NoticeForm(RecordForm):
    subject = StringField("Subject")
    text = TextAreaField("Text")
