"""Access tokens for XOAUTH2, fetched from Google or Microsoft and shared by all connections."""

import json
import ssl
import threading
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any
from urllib.parse import quote, urlsplit

from webapp import clock
from webapp.errors import UserError
from webapp.hosts import is_loopback
from webapp.transports.base import Cause

CREDENTIALS = ("client_id", "client_secret", "refresh_token")
OPTIONS = ("oauth", *CREDENTIALS, "tenant", "token_url")
GOOGLE_URL = "https://oauth2.googleapis.com/token"
MICROSOFT_URL = "https://login.microsoftonline.com/{}/oauth2/v2.0/token"
MICROSOFT_USER_SCOPE = "https://outlook.office.com/SMTP.Send offline_access"
MICROSOFT_APP_SCOPE = "https://outlook.office365.com/.default"
EARLY_SECONDS = 300
LARGEST_ANSWER = 65536


class NoToken(Exception):
    def __init__(self, detail: str, cause: Cause) -> None:
        super().__init__(detail)
        self.cause = cause


@dataclass
class TokenSource:
    url: str
    scope: str | None
    client_id: str
    client_secret: str = field(default="", repr=False)
    refresh_token: str = field(default="", repr=False)
    _token: str = field(default="", repr=False, compare=False)
    _good_until: float = field(default=0, repr=False, compare=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, repr=False, compare=False)

    def __hash__(self) -> int:
        return hash(self.url)

    @classmethod
    def from_options(cls, options: dict[str, str]) -> "TokenSource | None":
        if not options.keys() & OPTIONS:
            return None
        provider, as_user = options.get("oauth"), "refresh_token" in options
        if provider == "google":
            url, needed, scope = GOOGLE_URL, list(CREDENTIALS), None
        elif provider == "microsoft":
            url = MICROSOFT_URL.format(quote(options.get("tenant", "organizations"), safe=""))
            needed = ["client_id"] if as_user else ["client_id", "client_secret", "tenant"]
            scope = MICROSOFT_USER_SCOPE if as_user else MICROSOFT_APP_SCOPE
        else:
            raise UserError("The oauth option must be google or microsoft.")
        if missing := [name for name in needed if name not in options]:
            raise UserError(f"oauth={provider} also needs {', '.join(missing)}.")
        client_id, client_secret, refresh_token = (options.get(name, "") for name in CREDENTIALS)
        return cls(_private(options.get("token_url", url)), scope, client_id, client_secret, refresh_token)

    @property
    def secrets(self) -> list[str]:
        return [self._token, self.client_secret, self.refresh_token]

    def token(self, timeout: float, *, instead_of: str | None = None) -> str:
        """A token with time left. `instead_of` is one that was refused; many threads may report the same one."""
        with self._lock:
            if self._token == instead_of or clock.now().timestamp() >= self._good_until:
                self._refresh(timeout)
            return self._token

    def _refresh(self, timeout: float) -> None:
        self._good_until = 0
        answer = self._fetch(timeout)
        if not (token := answer.get("access_token")) or not isinstance(token, str):
            raise NoToken("The token service gave no access token.", Cause.LOGIN)
        stated = str(answer.get("expires_in"))
        lifetime = int(stated) if stated.isdecimal() and len(stated) < 10 else EARLY_SECONDS
        self._token = token
        self._good_until = clock.now().timestamp() + max(lifetime - EARLY_SECONDS, lifetime / 2)
        if self.refresh_token and answer.get("refresh_token"):
            self.refresh_token = str(answer["refresh_token"])  # Microsoft issues a new one each time.

    def _fetch(self, timeout: float) -> dict[str, Any]:
        # Most sites use no OAuth, and importing these would slow the start of every command.
        from authlib.integrations.httpx_client import OAuth2Client, OAuthError
        from httpx2 import HTTPError, InvalidURL

        method = "client_secret_post" if self.client_secret else "none"
        # Neither a redirect nor a proxy from the environment may take the secrets to another host.
        http: dict[str, Any] = {"follow_redirects": False, "trust_env": False, "event_hooks": {"response": [_read]}}
        http["verify"] = ssl.create_default_context()  # Without `trust_env`, its own would ignore SSL_CERT_FILE.
        try:
            with OAuth2Client(self.client_id, self.client_secret, method, timeout=timeout, **http) as client:
                if self.refresh_token:
                    return client.refresh_token(self.url, self.refresh_token, scope=self.scope)
                return client.fetch_token(self.url, grant_type="client_credentials", scope=self.scope)
        except OAuthError as error:
            raise NoToken(f"The token service refused: {error.error} {error.description}", Cause.LOGIN) from None
        except (HTTPError, InvalidURL, json.JSONDecodeError, UnicodeError, RecursionError) as error:
            detail = f"No usable answer from the token service at {urlsplit(self.url).hostname}: {error}"
            raise NoToken(detail, Cause.UNREACHABLE) from None
        except (ValueError, TypeError, OverflowError):  # The answer is JSON, but Authlib cannot read it as a token.
            return {}


def _read(response: Any) -> None:
    """Stop an endless answer, and give a refusal its status, which Authlib would leave out."""
    from httpx2 import ByteStream

    response.stream = ByteStream(bytes(islice(chain.from_iterable(response.stream), LARGEST_ANSWER)))
    answer, status = json.loads(response.read()), response.status_code
    if status != 200:
        words = (answer.get(name) for name in ("error", "error_description") if isinstance(answer, dict))
        why = " ".join(str(word) for word in words if word) or "no access token"
        raise NoToken(
            f"The token service answered {status}: {why}", Cause.UNREACHABLE if status >= 500 else Cause.LOGIN
        )


def _private(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        raise UserError("The token_url option is not a URL.") from None
    if not parts.hostname or not (parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname))):
        raise UserError("The token_url option must start with https://.")
    return url
