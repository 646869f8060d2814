"""Reading a call's query string and body."""

from typing import Annotated

from flask import abort, request
from pydantic import BaseModel, ConfigDict, Field

from webapp.errors import UserError

LARGEST_ID = 2**63 - 1
Ref = Annotated[str, Field(min_length=1, max_length=500, pattern=r"^[^\x00]+$")]
Count = Annotated[int, Field(ge=0, le=2**31 - 1)]


class Query(BaseModel):
    """An unknown parameter is refused: a misspelt `notify=false` must not send mail."""

    model_config = ConfigDict(extra="forbid", defer_build=True)


def no_body() -> None:
    """A parameter in the body must not be passed over: `attempts_seen` there would guard nothing."""
    if request.stream.read(16).strip() not in (b"", b"{}", b"null"):  # Some clients send these for nothing.
        raise UserError("this call takes no body; give its parameters in the query string")


def body(most_bytes: int) -> bytes:
    if request.mimetype == "multipart/form-data":
        raise UserError("the body is a form upload; send the content itself, as curl's --data-binary does")
    # One more, as a body that states no length is cut at the limit without a word.
    request.max_content_length = most_bytes + 1
    if (request.content_length or 0) > most_bytes or len(data := request.get_data(cache=False)) > most_bytes:
        abort(413, f"the body may be at most {most_bytes // 2**20} MB")
    return data
