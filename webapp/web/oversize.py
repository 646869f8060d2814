"""An upload that is too large is shortened, not refused whole, so that the rest of its form is not lost.

The start and the end of the request are kept, and hold the form's other fields. What remains of the file is still
over its limit, so the form refuses it as it would any other, in its own words.
"""

import os
import re
from io import BytesIO
from tempfile import SpooledTemporaryFile
from typing import IO, Any
from urllib.parse import unquote_to_bytes

from flask import Request, request
from werkzeug.datastructures import FileStorage, ImmutableMultiDict
from werkzeug.exceptions import ClientDisconnected, RequestEntityTooLarge
from werkzeug.formparser import FormDataParser, default_stream_factory
from werkzeug.utils import cached_property
from werkzeug.wsgi import get_input_stream

from webapp.operations import large_requests

MOST_BYTES = 2 * 1024 * 1024  # Of a request with no upload, and of the text beside an upload.
LARGEST_UPLOAD = 1024**3  # A larger request is not even read.
END_BYTES = 256 * 1024
MOST_FIELDS, MOST_FILES = 10_000, 10  # Far more than any form has.
_SLICE_BYTES = 16 * 1024
_SLICE = re.compile(rb".{1,%d}[^%%]*" % _SLICE_BYTES, re.DOTALL)  # It never ends inside an escape.


class ShortenedBody:
    """Keeps the first `most_bytes` of what is appended, and the last END_BYTES."""

    def __init__(self, most_bytes: int) -> None:
        self._start = SpooledTemporaryFile(large_requests.LARGE_BYTES)  # noqa: SIM115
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


class _Upload:
    """A multipart body as it is parsed. Its files go to disk but its text stays in memory, so that is limited.

    Werkzeug limits only each field, and a thousand of them could fill the whole request.
    """

    def __init__(self, body: IO[bytes]) -> None:
        self._body, self._length = body, 0
        self._files: list[IO[bytes]] = []

    def new_file(self, *arguments: Any, **options: Any) -> IO[bytes]:
        if len(self._files) == MOST_FILES:
            raise RequestEntityTooLarge
        self._files.append(default_stream_factory(*arguments, **options))
        return self._files[-1]

    def read(self, size: int) -> bytes:
        if self._length - sum(map(_size, self._files)) > MOST_BYTES + END_BYTES:
            raise RequestEntityTooLarge
        self._length += len(data := self._body.read(size))
        return data


class _Parser(FormDataParser):
    def parse(self, stream: IO[bytes], mimetype: str, content_length: int | None, options: Any = None) -> Any:
        source: Any = stream
        if mimetype == "multipart/form-data":
            large_requests.before_reading()
            source = _Upload(stream)
            self.stream_factory = source.new_file
        elif mimetype == "application/x-www-form-urlencoded":
            large_requests.before_reading()
            if (data := stream.read()).count(b"&") >= MOST_FIELDS:
                raise RequestEntityTooLarge
            if len(data) > _SLICE_BYTES:
                pairs = (field.partition(b"=") for field in data.split(b"&") if field)
                return stream, self.cls((_unquoted(name), _unquoted(text)) for name, _, text in pairs), self.cls()
            source = BytesIO(data)
        _, form, files = super().parse(source, mimetype, content_length, options)
        return stream, form, files


class ShorteningRequest(Request):
    form_data_parser_class = _Parser

    @cached_property
    def form(self) -> ImmutableMultiDict[str, str]:
        return self._parse_shortened()[0] if self._is_too_large() else super().form

    @cached_property
    def files(self) -> ImmutableMultiDict[str, FileStorage]:
        return self._parse_shortened()[1] if self._is_too_large() else super().files

    def _is_too_large(self) -> bool:
        limit = self.max_content_length or MOST_BYTES
        return self.mimetype == "multipart/form-data" and (self.content_length or 0) > limit

    def _parse_shortened(self) -> tuple[Any, Any]:
        body = ShortenedBody(limit := self.max_content_length or MOST_BYTES)
        large_requests.before_reading()
        try:
            whole = get_input_stream(self.environ, max_content_length=LARGEST_UPLOAD)
            while data := whole.read(END_BYTES):
                body.append(data)
            parser = self.make_form_data_parser()
            parsed: Any = parser.parse(body.getfile(), self.mimetype, self.content_length, self.mimetype_params)
        except ClientDisconnected:
            raise RequestEntityTooLarge from None
        finally:
            body.close()
        _, self.form, self.files = parsed  # The body can be read only once, so this answers for both.
        # If no file accounts for the size, then a shortened one might pass for whole.
        if not any(_size(file.stream) > limit - MOST_BYTES for file in self.files.values()):
            raise RequestEntityTooLarge
        return self.form, self.files


def take_turn() -> None:
    """Before a form's files are read into memory. Raises `Busy`."""
    texts = sum(len(text) for _, text in request.form.items(multi=True))
    large_requests.take_turn(texts + sum(_size(file.stream) for _, file in request.files.items(multi=True)))


def _unquoted(text: bytes) -> str:
    """A slice at a time, because the standard library needs 200 bytes of memory for each escape that it is given."""
    return b"".join(map(unquote_to_bytes, _SLICE.findall(text.replace(b"+", b" ")))).decode(errors="replace")


def _size(file: IO[bytes]) -> int:
    position, size = file.tell(), file.seek(0, os.SEEK_END)
    file.seek(position)
    return size
