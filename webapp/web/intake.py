"""What a request may hold: its size, its CSRF token, and only values that a database can take."""

from collections.abc import Callable

from flask import Flask, abort, current_app, request
from flask_wtf import CSRFProtect
from werkzeug.routing import IntegerConverter, Map

from webapp.operations import large_requests
from webapp.web.access import View, may_open, rule_of
from webapp.web.oversize import MOST_BYTES as MOST_BYTES
from webapp.web.oversize import ShorteningRequest

# No view accepts more. It is well past the limit of a document, which `oversize` relies on.
LARGEST_REQUEST = 64 * 1024 * 1024
LARGEST_ID = 2**31 - 1
_csrf = CSRFProtect()


class _Id(IntegerConverter):
    regex = r"[0-9]{1,19}"
    largest = LARGEST_ID

    def __init__(self, url_map: Map) -> None:
        super().__init__(url_map, max=self.largest)


class _BigId(_Id):
    largest = 2**63 - 1


def accepts(most_bytes: int) -> Callable[[View], View]:
    """Raises the size limit for one view. Leave MOST_BYTES of room above the largest file that the view takes."""

    def mark(view: View) -> View:
        vars(view)["most_bytes"] = most_bytes
        return view

    return mark


def id_arg(name: str) -> int | None:
    """An id from the query string."""
    if not (text := request.args.get(name, "").strip()):
        return None
    if not (text.isdecimal() and len(text) <= 10 and int(text) <= LARGEST_ID):
        abort(400, f"The {name} in this address is not a valid id.")
    return int(text)


def install(app: Flask) -> None:
    app.config.update(
        MAX_CONTENT_LENGTH=MOST_BYTES,
        MAX_FORM_MEMORY_SIZE=MOST_BYTES,
        WTF_CSRF_CHECK_DEFAULT=False,
        WTF_CSRF_TIME_LIMIT=None,  # A token lasts as long as its session, so a form left open is not lost.
        WTF_CSRF_SSL_STRICT=False,  # The token suffices, and some browsers are set to send no Referer.
    )
    app.url_map.converters.update(int=_Id, bigint=_BigId)
    _csrf.init_app(app)
    app.request_class = ShorteningRequest
    app.teardown_request(large_requests.finish)


def limit_size() -> None:
    """Nobody's upload is stored before they are known to be allowed."""
    most_bytes = getattr(current_app.view_functions.get(request.endpoint or ""), "most_bytes", None)
    request.max_content_length = most_bytes if most_bytes and may_open(request.endpoint or "") else MOST_BYTES


def check() -> None:
    if "\0" in request.path:
        abort(404)
    given = [request.args]
    if (rule := rule_of(request.endpoint)) and rule.csrf:
        _csrf.protect()
        given.append(request.form)
    if any("\0" in value for source in given for _, value in source.items(multi=True)):
        abort(400, "The request holds a NUL character, which cannot be stored or searched for.")
