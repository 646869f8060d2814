"""An upload that is too large is shortened, not refused whole, so that the rest of its form is not lost.

The start and the end of the request are kept, and hold the form's other fields. What remains of the file is still
over its limit, so the form refuses it as it would any other, in its own words.
"""

import os
from tempfile import SpooledTemporaryFile
from typing import IO

from flask import Request
from werkzeug.exceptions import ClientDisconnected, RequestEntityTooLarge
from werkzeug.wsgi import get_input_stream

MOST_BYTES = 2 * 1024 * 1024  # Of a request with no upload, and of the text beside an upload.
LARGEST_UPLOAD = 1024**3  # A larger request is not even read.
END_BYTES = 256 * 1024


class ShortenedBody:
    """Keeps the first `most_bytes` of what is appended, and the last END_BYTES."""

    def __init__(self, most_bytes: int) -> None:
        self._start = SpooledTemporaryFile(MOST_BYTES)  # noqa: SIM115
        self._room, self._end, self._length = most_bytes, b"", 0
        self.longest = most_bytes + END_BYTES

    def __len__(self) -> int:
        return min(self._length, self.longest)

    def append(self, data: bytes) -> None:
        self._length += len(data)
        fitting = self._start.write(data[: self._room])
        self._room -= fitting
        self._end = (self._end + data[fitting:])[-END_BYTES:]

    def getfile(self) -> IO[bytes]:
        self._start.seek(0, os.SEEK_END)
        self._start.write(self._end)
        self._end = b""
        self._start.seek(0)
        return self._start

    def close(self) -> None:
        self._start.close()


class ShorteningRequest(Request):
    def _load_form_data(self) -> None:
        limit = self.max_content_length or MOST_BYTES
        if "form" in vars(self) or self.mimetype != "multipart/form-data" or (self.content_length or 0) <= limit:
            return super()._load_form_data()
        body = ShortenedBody(limit)
        try:
            whole = get_input_stream(self.environ, max_content_length=LARGEST_UPLOAD)
            while data := whole.read(END_BYTES):
                body.append(data)
            vars(self)["stream"] = body.getfile()
            super()._load_form_data()
        except ClientDisconnected:
            raise RequestEntityTooLarge from None
        finally:
            body.close()
        # If no file accounts for the size, then a shortened one might pass for whole.
        if not any(_size(file.stream) > limit - MOST_BYTES for file in self.files.values()):
            raise RequestEntityTooLarge
        return None


def _size(file: IO[bytes]) -> int:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    return size
