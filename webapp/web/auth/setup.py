"""Creating the first admin."""

from flask import abort

from webapp import audit, records
from webapp.accounts import first_admin
from webapp.accounts.models import User
from webapp.accounts.passwords import set_password
from webapp.accounts.permissions import ADMIN, PERMISSIONS, Actor
from webapp.accounts.signing_in import user_at
from webapp.web.auth.forms import SetupForm

_ACTOR = Actor("set-up link", frozenset(PERMISSIONS))


def require_live(token: str) -> None:
    if not first_admin.admits(token):
        abort(404, "This set-up link has expired or been used. While there is no admin, each start prints a new one.")


def create_admin(form: SetupForm, token: str) -> User:
    with records.changing(_ACTOR) as change:
        require_live(token)  # Again, now that changes take turns.
        # Records may have brought this user in already, with no password.
        ref = known.ref if (known := user_at(form.email.data or "")) else User.new_ref()
        user = {"type": "user", "ref": ref, "role": ADMIN, "active": True, "email": form.email.data}
        site = {"type": "settings", **form.values("name", "email", "password")}
        records.apply_to(change, records.numbered(user | {"name": form.name.data}, site))
        set_password(admin := change.require(User, ref, "email"), form.password.data or "")
        audit.record(_ACTOR.name, first_admin.DONE, admin.email)
    return admin
