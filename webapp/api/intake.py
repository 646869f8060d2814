"""Reading a call's query string and body."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from time import monotonic
from typing import IO, Annotated

from flask import abort, request
from pydantic import BaseModel, ConfigDict, Field
from werkzeug.exceptions import RequestEntityTooLarge, ServiceUnavailable

from webapp.errors import UserError
from webapp.operations import large_requests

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


@contextmanager
def body(most_bytes: int) -> Iterator[tuple[IO[bytes], float]]:
    """The whole body, once it has its turn, and the time on the monotonic clock at which its last byte arrived."""
    if request.mimetype == "multipart/form-data":
        raise UserError("the body is a form upload; send the content itself, as curl's --data-binary does")
    too_large = f"the body may be at most {most_bytes // 2**20} MB"
    if (request.content_length or 0) > most_bytes:
        abort(413, too_large)
    # One more, so that a body which states no length and just fits is not taken for a longer one.
    request.max_content_length = most_bytes + 1
    large_requests.before_reading()
    with SpooledTemporaryFile(large_requests.LARGE_BYTES) as file:
        try:
            shutil.copyfileobj(request.stream, file)
            arrived = monotonic()
            large_requests.take_turn(file.tell())
        except RequestEntityTooLarge:
            abort(413, too_large)
        except large_requests.Busy as refusal:
            raise ServiceUnavailable(refusal.message, retry_after=10) from None
        file.seek(0)
        yield file, arrived
