"""Tokens for links. Each is signed together with a state, and dies when that state changes or its time is up."""

from datetime import timedelta

from itsdangerous import BadData, TimestampSigner

from webapp import clock, config


class _Signer(TimestampSigner):
    def __init__(self, state: str) -> None:
        super().__init__(config.current().secret_key, salt=state, key_derivation="hmac", digest_method="sha256")

    def get_timestamp(self) -> int:
        return int(clock.now().timestamp())


def issue(subject: str, state: str) -> str:
    return _Signer(state).sign(subject).decode()


def is_valid(token: str, state: str, lifetime: timedelta) -> bool:
    try:
        _, issued_at = _Signer(state).unsign(token, return_timestamp=True)
    except BadData:
        return False
    # Not the signer's own check of age, which refuses a token from a machine whose clock is a second ahead.
    return clock.now() - issued_at <= lifetime
