"""The forms for a user."""

from wtforms import BooleanField, EmailField, SelectChoice, SelectField

from webapp.accounts.roles import every_role
from webapp.web.account.forms import AccountForm
from webapp.web.auth.forms import new_password_field


class _UserForm(AccountForm):
    email = EmailField("Email", render_kw={"autocomplete": "off"})
    role = SelectField(
        "Role",
        choices=lambda: [SelectChoice(role.name, role.name) for role in every_role()],
        coerce=lambda role: getattr(role, "name", role),
        default="staff",
    )


class NewUserForm(_UserForm):
    password = new_password_field("Password")


class EditUserForm(_UserForm):
    active = BooleanField("Active", description="An inactive user is signed out, cannot sign in and gets no mail.")
