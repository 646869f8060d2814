"""What users may change about themselves."""

from wtforms import BooleanField, PasswordField, StringField

from webapp.web.auth.forms import NewPasswordForm
from webapp.web.forms import Form, LanguageField, ZoneField


class AccountForm(Form):
    name = StringField("Name")
    timezone = ZoneField("Time zone", description="For times on the pages. Empty: the site's.")
    language = LanguageField("Language of mail", blank="The site's")
    digest = BooleanField("Daily digest", description="One mail a day, instead of a mail for each case event.")


class PasswordForm(NewPasswordForm):
    current = PasswordField("Current password", render_kw={"autocomplete": "current-password"})
