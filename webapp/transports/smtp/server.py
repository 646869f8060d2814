"""The mail server that SMTP_URL names."""

import re
import ssl
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from urllib.parse import SplitResult, unquote, urlsplit

from webapp.errors import UserError
from webapp.hosts import is_loopback
from webapp.transports import oauth

OPTIONS = ("tls", "ca", "timeout", "helo", *oauth.OPTIONS)
PORTS = {"smtp": 587, "smtps": 465}
LONGEST_TIMEOUT = 3600


class Tls(Enum):
    IMPLICIT = auto()
    REQUIRED = auto()
    OPTIONAL = auto()  # Loopback only: used if offered, unverified, since a local relay usually signs for itself.
    OFF = auto()


@dataclass(frozen=True, slots=True)
class Timeouts:
    connect: float = 30
    command: float = 60
    dot: float = 600  # RFC 5321 4.5.3.2.6. Giving up here risks a second copy; giving up earlier does not.


@dataclass(frozen=True)
class MailServer:
    host: str
    port: int
    tls: Tls = Tls.REQUIRED
    user: str = field(default="", repr=False)  # Some providers put the API key here.
    password: str = field(default="", repr=False)
    tokens: oauth.TokenSource | None = field(default=None, repr=False)
    ca: str | None = None
    helo: str | None = None
    timeouts: Timeouts = field(default_factory=Timeouts)

    @classmethod
    def parse(cls, url: str) -> "MailServer":
        try:
            return _parse(url.strip())
        except UserError as refusal:
            raise UserError(refusal.message, field="SMTP_URL") from None

    @cached_property
    def label(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @cached_property
    def tls_context(self) -> ssl.SSLContext:
        if self.tls is not Tls.OPTIONAL:
            return ssl.create_default_context(cafile=self.ca)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        return context


def _parse(url: str) -> MailServer:
    parts, host, port = _split(url)
    options = _options(parts.query)
    user, password = unquote(parts.username or ""), unquote(parts.password or "")
    tokens = oauth.TokenSource.from_options(options)
    if tokens and (password or not user):
        raise UserError("With oauth, give the mailbox as the user name, and no password.")
    if not tokens and bool(user) != bool(password):
        raise UserError("Give both a user name and a password, or neither.")
    if not re.fullmatch(r"[\w.:\[\]-]*", options.get("helo", ""), re.ASCII):
        raise UserError("The helo option must be a host name.")
    tls = _tls(parts.scheme, host, options)
    return MailServer(host, port, tls, user, password, tokens, _ca(options), options.get("helo"), _timeouts(options))


def _split(url: str) -> tuple[SplitResult, str, int]:
    """No message here quotes the URL: when it is malformed, any part of it may be the password."""
    advice = "Write / ? # [ ] in a password as %2F %3F %23 %5B %5D, and @ in an option as %40."
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        raise UserError(f"The host or port cannot be read. {advice}") from None
    if parts.scheme not in PORTS:
        raise UserError("It must start with smtp:// or smtps://.")
    if parts.path.strip("/") or "#" in url or "@" in parts.query:
        raise UserError(f"Only options may follow the host and port. {advice}")
    if not re.fullmatch(r"[\w.:%-]+", host) or port == 0:
        raise UserError("It needs a host and a port above 0, as in smtp://user:password@mail.example.org:587.")
    return parts, host, port or PORTS[parts.scheme]


def _options(query: str) -> dict[str, str]:
    """Unlike in a form, + stays +, because secrets contain it."""
    options: dict[str, str] = {}
    for pair in filter(None, query.split("&")):
        name, equals, value = pair.partition("=")
        if name not in OPTIONS:
            shown = f" {name}" if equals and re.fullmatch(r"[a-z_]{1,20}", name) else ""
            raise UserError(f"Unknown option{shown}. The options are {', '.join(OPTIONS)}.")
        if name in options or not value:
            raise UserError(f"The {name} option needs exactly one value.")
        options[name] = unquote(value)
    return options


def _tls(scheme: str, host: str, options: dict[str, str]) -> Tls:
    choice = options.get("tls")
    if choice not in (None, "on", "off"):
        raise UserError("The tls option must be on or off.")
    if choice == "off":
        if scheme == "smtps" or "ca" in options:
            raise UserError("tls=off cannot go with smtps:// or the ca option.")
        return Tls.OFF
    if scheme == "smtps":
        return Tls.IMPLICIT
    return Tls.OPTIONAL if is_loopback(host) and not choice and "ca" not in options else Tls.REQUIRED


def _ca(options: dict[str, str]) -> str | None:
    if path := options.get("ca"):
        try:
            ssl.create_default_context(cafile=path)
        except (OSError, ValueError) as error:
            raise UserError(f"The ca file {path} cannot be read as PEM certificates: {error}") from None
    return path


def _timeouts(options: dict[str, str]) -> Timeouts:
    if "timeout" not in options:
        return Timeouts()
    seconds = float(options["timeout"]) if re.fullmatch(r"[0-9]*\.?[0-9]+", options["timeout"]) else 0
    if not 0 < seconds <= LONGEST_TIMEOUT:
        raise UserError(f"The timeout option must be a number of seconds above 0, at most {LONGEST_TIMEOUT}.")
    return Timeouts(seconds, seconds, seconds)
