"""What a refusal or a silence means: whose fault it is, and whether to try again."""

from enum import StrEnum

from webapp.transports.base import Cause, Disposition, Result
from webapp.transports.causes import ACCOUNT_CAUSES, find_cause
from webapp.transports.smtp.stream import Reply


class Stage(StrEnum):
    MAIL = "the sender was given"
    RCPT = "the recipient was given"
    DATA = "the message was offered"
    BODY = "the message was being sent"
    DOT = "the whole message had been sent"


def is_farewell(reply: Reply) -> bool:
    """The server is closing the connection. Gmail and Amazon SES end an idle one with 451, not 421."""
    return reply.code == 421 or reply.text.startswith(("451 4.4.2 Timeout", "451 Timeout waiting"))


def judge_refusal(stage: Stage, reply: Reply, *, reused: bool) -> Result:
    """`reused` is false for a new connection's first mail, which is never UNSENT: so no mail goes round for ever."""
    if reused and is_farewell(reply):
        return Result(Disposition.UNSENT, reply.text, Cause.CONNECTION_LOST)
    cause = find_cause(reply.text, about_recipient=stage is Stage.RCPT)
    temporary = reply.code < 500
    if stage is Stage.MAIL and cause is not Cause.TOO_LARGE:
        return Result(
            Disposition.ACCOUNT, reply.text, account_cause(reply, Cause.DEFERRED if temporary else Cause.SENDER)
        )
    if cause in ACCOUNT_CAUSES:
        return Result(Disposition.ACCOUNT, reply.text, cause)
    if temporary:
        return Result(Disposition.TEMPORARY, reply.text, cause or Cause.DEFERRED)
    otherwise = Cause.RECIPIENT_REFUSED if stage is Stage.RCPT else Cause.MESSAGE_REFUSED
    return Result(Disposition.PERMANENT, reply.text, cause or otherwise)


def account_cause(reply: Reply, otherwise: Cause) -> Cause:
    """For a refusal that came before any recipient was named."""
    cause = find_cause(reply.text, about_recipient=False)
    return cause if cause and cause in ACCOUNT_CAUSES else otherwise


def judge_loss(stage: Stage, error: OSError, *, reused: bool) -> Result:
    """The connection ended with no reply."""
    detail = f"The connection ended when {stage}: {error}."
    if stage is Stage.DOT:
        return Result(Disposition.UNCONFIRMED, detail, Cause.NO_REPLY)
    stalled_on_this_mail = isinstance(error, TimeoutError) and stage is Stage.RCPT
    if reused and not stalled_on_this_mail:
        return Result(Disposition.UNSENT, detail, Cause.CONNECTION_LOST)
    if stage is Stage.MAIL:
        return Result(Disposition.ACCOUNT, detail, Cause.UNREACHABLE)
    return Result(Disposition.TEMPORARY, detail, Cause.CONNECTION_LOST)
