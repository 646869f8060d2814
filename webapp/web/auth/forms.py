"""The forms of those who are not signed in."""

from wtforms import EmailField, PasswordField, StringField, URLField

from webapp.accounts.passwords import SHORTEST
from webapp.web.forms import Form, ZoneField


def new_password_field(label: str) -> PasswordField:
    return PasswordField(
        label, description=f"At least {SHORTEST} characters.", render_kw={"autocomplete": "new-password"}
    )


class ForgottenForm(Form):
    email = EmailField("Email", render_kw={"autocomplete": "username", "autofocus": True})


class LoginForm(ForgottenForm):
    password = PasswordField("Password", render_kw={"autocomplete": "current-password"})


class NewPasswordForm(Form):
    password = new_password_field("New password")


class SetupForm(Form):
    name = StringField("Your name", render_kw={"autocomplete": "name", "autofocus": True})
    email = EmailField("Email", render_kw={"autocomplete": "username"})
    password = new_password_field("Password")
    site_name = StringField("Site name", description="Shown on the pages and in mail.")
    timezone = ZoneField("Time zone", description="Such as Europe/Berlin. Events use it unless they have their own.")
    site_url = URLField("Site address", description="Links in mail start with this. Check that it is right.")
