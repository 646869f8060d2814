"""Making a bundle, and the key to check it with."""

import re
from contextlib import ExitStack
from tempfile import TemporaryFile

from flask import Response, abort, render_template, request, send_file
from flask.typing import ResponseReturnValue

from webapp import clock
from webapp.errors import Refused
from webapp.evidence import bundle as bundling
from webapp.evidence import bundle_format, filters, signing, visibility
from webapp.evidence.why_stuck import MOST_COUNTED, count_up_to_limit
from webapp.web.access import actor, needs
from webapp.web.display import viewer_zone
from webapp.web.history.naming import named


@needs("history")
def bundle() -> ResponseReturnValue:
    order, refusal = None, None
    about = request.args.get("about", "")
    if about and not re.fullmatch(r"(person|event|case):[1-9][0-9]{0,9}", about):
        abort(400, "A bundle is about a person, an event or a case, such as about=event:4.")
    subject = named(about) if about else None
    try:
        if subject:
            period = filters.parse({name: request.args.get(name, "") for name in ("from", "until")}, viewer_zone())
            order = bundling.Order(about, subject.label, actor(), viewer_zone(), period.since, period.before)
        if order and request.method == "POST":
            return _download(order)
    except Refused as error:
        refusal = str(error)
    count = order.count() if order else 0
    page = render_template(
        "evidence/bundle.html",
        subject=subject,
        refusal=refusal,
        count=count,
        withheld=count - count_up_to_limit(*order.conditions(), visibility.readable(actor())) if order else 0,
        most_counted=MOST_COUNTED,
        limits=bundle_format,
        fingerprint=signing.fingerprint(signing.site_key().public_key()),
    )
    return page, 400 if refusal else 200


@needs("history")
def public_key() -> Response:
    response = Response(signing.as_pem(signing.site_key().public_key()), mimetype="application/x-pem-file")
    response.headers.set("Content-Disposition", "attachment", filename=bundle_format.PUBLIC_KEY)
    return response


def _download(order: bundling.Order) -> Response:
    name = f"evidence-{order.about.replace(':', '-')}-{clock.now().astimezone(order.zone):%Y-%m-%d}.zip"
    with ExitStack() as on_failure:
        file = on_failure.enter_context(TemporaryFile())
        bundling.write(order, file)
        on_failure.pop_all()  # The response closes it.
    response = send_file(file, "application/zip", as_attachment=True, download_name=name)
    response.headers["Cache-Control"] = "no-store"
    return response
