"""The mail accounts that the environment names."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import SplitResult, unquote, urlsplit

from webapp.errors import UserError
from webapp.transports.base import Transport
from webapp.transports.smtp.transport import SmtpTransport

TRANSPORTS: dict[str, type[Transport]] = {"smtp": SmtpTransport, "smtps": SmtpTransport}
DEFAULT = "default"
NAME = re.compile(r"[a-z0-9_]{1,40}")
_PREFIX = "MAIL_ACCOUNT_"
_NUMBERS = {"connections": (1, 1000), "limit_per_minute": (0, 100_000_000), "limit_per_day": (0, 100_000_000)}
_ESCAPING = "Write / ? # [ ] in a password as %2F %3F %23 %5B %5D, and @ in an option as %40."


@dataclass(frozen=True)
class Account:
    name: str
    transport: Transport
    connections: int  # The most at once, over all workers.
    limit_per_minute: int = 0
    limit_per_day: int = 0


def variable_of(name: str) -> str:
    return "SMTP_URL" if name == DEFAULT else _PREFIX + name.upper()


def from_env(env: Mapping[str, str], connections: int) -> dict[str, Account]:
    """By name, the default account first."""
    accounts: dict[str, Account] = {}
    for variable in filter(env.get, ["SMTP_URL", *sorted(name for name in env if name.startswith(_PREFIX))]):
        name = DEFAULT if variable == "SMTP_URL" else variable.removeprefix(_PREFIX).lower()
        try:
            if not NAME.fullmatch(name):
                raise UserError("An account's name has 1 to 40 letters, digits and underscores.")
            if name in accounts:
                raise UserError(f"The account {name} is set by {variable_of(name)} already.")
            accounts[name] = parse(name, env[variable], connections)
        except UserError as error:
            raise UserError(error.message, field=variable) from None
    return accounts


def parse(name: str, url: str, connections: int) -> Account:
    parts = _split(url.strip())
    transport = TRANSPORTS[parts.scheme]
    options = _options(parts.query, (*transport.options, *_NUMBERS))
    numbers = {option: _number(option, options.pop(option)) for option in _NUMBERS if option in options}
    return Account(name, transport(parts, options), **{"connections": connections} | numbers)


def _split(url: str) -> SplitResult:
    """No message here quotes the URL: when it is malformed, any part of it may be the password."""
    try:
        parts = urlsplit(url)
        _ = (parts.hostname or "").encode("idna"), parts.port
    except ValueError:
        raise UserError(f"The host or port cannot be read. {_ESCAPING}") from None
    if parts.scheme not in TRANSPORTS:
        raise UserError(f"It must start with {' or '.join(f'{scheme}://' for scheme in TRANSPORTS)}.")
    if parts.path.strip("/") or "#" in url or "@" in parts.query:
        raise UserError(f"Only options may follow the host and port. {_ESCAPING}")
    return parts


def _options(query: str, known: tuple[str, ...]) -> dict[str, str]:
    """Unlike in a form, + stays +, because secrets contain it."""
    options: dict[str, str] = {}
    for pair in filter(None, query.split("&")):
        name, equals, value = pair.partition("=")
        if name not in known:
            shown = f" {name}" if equals and re.fullmatch(r"[a-z_]{1,20}", name) else ""
            raise UserError(f"Unknown option{shown}. The options are {', '.join(known)}.")
        if name in options or not value:
            raise UserError(f"The {name} option needs exactly one value.")
        options[name] = unquote(value)
    return options


def _number(option: str, text: str) -> int:
    least, most = _NUMBERS[option]
    if not (re.fullmatch(r"[0-9]{1,9}", text) and least <= int(text) <= most):
        raise UserError(f"The {option} option must be a whole number from {least} to {most:,}.")
    return int(text)
