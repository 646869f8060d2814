"""What the SMTP client and its caller say to each other."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import NamedTuple, Protocol, TypeVar


class Disposition(Enum):
    ACCEPTED = auto()
    TEMPORARY = auto()  # This mail was refused for now.
    PERMANENT = auto()  # This mail or its recipient was refused for good.
    ACCOUNT = auto()  # The account or server is at fault, so any other mail would meet the same.
    UNCONFIRMED = auto()  # The whole message went out and no reply came.
    UNSENT = auto()  # A connection that had been working ended first. No fault of this mail: send it on another.


class Cause(StrEnum):
    """Why a mail was not accepted. The values are stored, and failures are grouped by them."""

    UNKNOWN_MAILBOX = "unknown mailbox"
    MAILBOX_FULL = "mailbox full"
    RECIPIENT_REFUSED = "recipient refused"
    MESSAGE_REFUSED = "message refused"
    TOO_LARGE = "message too large"
    NEEDS_SMTPUTF8 = "international address not supported"
    DEFERRED = "deferred by the server"
    CONNECTION_LOST = "connection lost"
    NO_REPLY = "no reply after sending"
    UNREACHABLE = "server unreachable"
    TLS = "no trusted TLS"
    LOGIN = "login refused"
    SENDER = "sender refused"
    RELAY = "relaying denied"
    QUOTA = "quota spent"
    THROTTLED = "throttled"
    NOT_BUILT = "mail could not be built"


class Result(NamedTuple):
    disposition: Disposition
    detail: str  # The server's full reply, or the error. Never holds a secret.
    cause: Cause | None = None
    seconds: float = 0.0


class ConnectFailed(Exception):
    """Connecting, TLS or login failed. The result's disposition is ACCOUNT."""

    def __init__(self, result: Result) -> None:
        super().__init__(result.detail)
        self.result = result


@dataclass(eq=False, slots=True)
class Envelope:
    sender: str
    recipient: str
    data: bytes  # With CRLF line ends, not yet dot-stuffed.


E = TypeVar("E", bound=Envelope)


class Feed(Protocol[E]):
    """Supplies one connection with mail. Each envelope taken is settled exactly once."""

    def take(self) -> E | None:
        """The next envelope, without waiting."""

    def announce(self, envelope: E) -> None:
        """Start recording that this mail is about to be handed over, unless that has begun. Does not wait."""

    def cleared(self, envelope: E, following: E | None) -> bool:
        """Wait until that record is safe. False means that the mail must not go.

        All that was taken before is settled, so the record of the `following` mail may share the wait.
        """

    def settle(self, envelope: E, result: Result) -> None:
        """Say how it ended."""
