"""Access tokens for XOAUTH2, fetched from Google or Microsoft and shared by all connections."""

import json
import threading
from contextlib import closing
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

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
    form: dict[str, str] = field(repr=False)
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
        form = {name: options[name] for name in CREDENTIALS if name in options}
        form["grant_type"] = "refresh_token" if as_user else "client_credentials"
        if provider == "google":
            url, needed = GOOGLE_URL, list(CREDENTIALS)
        elif provider == "microsoft":
            url = MICROSOFT_URL.format(quote(options.get("tenant", "organizations"), safe=""))
            needed = ["client_id"] if as_user else ["client_id", "client_secret", "tenant"]
            form["scope"] = MICROSOFT_USER_SCOPE if as_user else MICROSOFT_APP_SCOPE
        else:
            raise UserError("The oauth option must be google or microsoft.")
        if missing := [name for name in needed if name not in options]:
            raise UserError(f"oauth={provider} also needs {', '.join(missing)}.")
        return cls(_private(options.get("token_url", url)), form)

    @property
    def secrets(self) -> list[str]:
        return [self._token, self.form.get("client_secret", ""), self.form.get("refresh_token", "")]

    def token(self, timeout: float, *, instead_of: str | None = None) -> str:
        """A token with time left. `instead_of` is one that was refused; many threads may report the same one."""
        with self._lock:
            if self._token == instead_of or clock.now().timestamp() >= self._good_until:
                self._refresh(timeout)
            return self._token

    def _refresh(self, timeout: float) -> None:
        self._good_until = 0
        status, answer = self._post(timeout)
        token = answer.get("access_token")
        if status != 200 or not token or not isinstance(token, str):
            why = f"{answer.get('error', 'no access token')} {answer.get('error_description', '')}".strip()
            cause = Cause.UNREACHABLE if status >= 500 else Cause.LOGIN
            raise NoToken(f"The token service answered {status}: {why}", cause)
        stated = str(answer.get("expires_in"))
        lifetime = int(stated) if stated.isdecimal() and len(stated) < 10 else EARLY_SECONDS
        self._token = token
        self._good_until = clock.now().timestamp() + max(lifetime - EARLY_SECONDS, lifetime / 2)
        if "refresh_token" in self.form and answer.get("refresh_token"):
            self.form["refresh_token"] = str(answer["refresh_token"])  # Microsoft issues a new one each time.

    def _post(self, timeout: float) -> tuple[int, dict[str, Any]]:
        parts = urlsplit(self.url)
        connect = HTTPSConnection if parts.scheme == "https" else HTTPConnection
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
        try:
            with closing(connect(parts.netloc, timeout=timeout)) as http:
                http.request("POST", parts._replace(scheme="", netloc="").geturl(), urlencode(self.form), headers)
                with http.getresponse() as response:
                    status, answer = response.status, json.loads(response.read(LARGEST_ANSWER))
        except (OSError, HTTPException, ValueError, RecursionError) as error:
            detail = f"No usable answer from the token service at {parts.hostname}: {error}"
            raise NoToken(detail, Cause.UNREACHABLE) from None
        return status, answer if isinstance(answer, dict) else {}


def _private(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        raise UserError("The token_url option is not a URL.") from None
    if not parts.hostname or not (parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname))):
        raise UserError("The token_url option must start with https://.")
    return url
