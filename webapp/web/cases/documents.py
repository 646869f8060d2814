"""Taking a document in, and handing it out."""

from io import BytesIO
from math import ceil
from typing import Any

from flask import abort, send_file
from werkzeug import Response
from werkzeug.datastructures import FileStorage

from webapp.cases.models import Document, DocumentContent
from webapp.db import db
from webapp.records.case_items import LARGEST_DOCUMENT


def uploaded(file: FileStorage) -> dict[str, Any]:
    """The fields of its record, which refuses it if it is too large."""
    name = (file.filename or "").replace("\\", "/").rpartition("/")[2]
    return {"name": name[-200:], "content": file.read(LARGEST_DOCUMENT + 1)}


def size_in_words(size: int, language: str = "en") -> str:
    """Counted as the limit is, so that the largest document reads 20 MB."""
    from babel.units import format_unit

    amount, unit = (size / 2**20, "megabyte") if size >= 2**20 else (ceil(size / 2**10), "kilobyte")
    return format_unit(amount, f"digital-{unit}", "short", "0.#", language)


def download(document: Document) -> Response:
    """Never shown in the browser, whatever it claims to be."""
    content = db.session.get(DocumentContent, document.id) or abort(404, "Only this document's name is kept here.")
    name = "".join(filter(str.isprintable, document.name)) or "document"
    response = send_file(BytesIO(content.data), "application/octet-stream", as_attachment=True, download_name=name)
    response.headers["Cache-Control"] = "no-store"
    response.headers["Content-Security-Policy"] = "sandbox; default-src 'none'"
    return response
