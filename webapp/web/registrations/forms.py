"""The forms of a registration."""

from wtforms import EmailField, RadioField, SelectChoice, SelectField, StringField

from webapp.web.editing import RecordForm
from webapp.web.forms import Form

_PLACES = [SelectChoice("confirmed", "Confirmed"), SelectChoice("waiting", "Waiting list")]


class NewRegistrationForm(RecordForm):
    name = StringField("Name")
    email = EmailField("Email address")
    status = SelectField("Place", choices=_PLACES, default="confirmed")


class StatusForm(Form):
    status = RadioField("Registration", choices=[*_PLACES, SelectChoice("cancelled", "Cancelled")])
