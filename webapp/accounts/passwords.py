"""Setting and checking passwords."""

from werkzeug.security import generate_password_hash

from webapp.accounts.models import User
from webapp.errors import UserError

SHORTEST, LONGEST = 8, 1000


def set_password(user: User, password: str) -> None:
    if not SHORTEST <= len(password) <= LONGEST:
        raise UserError(f"must have from {SHORTEST} to {LONGEST} characters", field="password")
    user.password_hash = generate_password_hash(password)
    user.end_sessions()
