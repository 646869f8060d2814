"""The forms of a registration."""

from wtforms import EmailField, RadioField, SelectField, StringField

from webapp.web.editing import RecordForm
from webapp.web.forms import Form

_PLACES = [("confirmed", "Confirmed"), ("waiting", "Waiting list")]


class NewRegistrationForm(RecordForm):
    name = StringField("Name")
    email = EmailField("Email address")
    status = SelectField("Place", choices=_PLACES, default="confirmed")


class StatusForm(Form):
    status = RadioField("Registration", choices=[*_PLACES, ("cancelled", "Cancelled")])
