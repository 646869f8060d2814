"""Making a bundle, and the key to check it with."""

import re
from contextlib import ExitStack
from dataclasses import replace
from tempfile import TemporaryFile

from flask import Response, abort, flash, redirect, render_template, request, send_file
from flask.typing import ResponseReturnValue

from webapp import clock
from webapp.errors import UserError
from webapp.evidence import bundle as bundling
from webapp.evidence import bundle_format, signing
from webapp.explain.why_stuck import count_up_to_limit
from webapp.history import filters, visibility
from webapp.web.access import actor, needs
from webapp.web.display import url_with, viewer_zone
from webapp.web.history.naming import named

_SIZES = (bundle_format.MOST_MAILS, 500, 100)


@needs("history")
def bundle() -> ResponseReturnValue:
    order, refusal = None, None
    about = request.args.get("about", "")
    if about and not re.fullmatch(r"(person|event|case):[1-9][0-9]{0,9}", about):
        abort(400, "A bundle is about a person, an event or a case, such as about=event:4.")
    subject = named(about) if about else None
    counted = {"from": "", "until": "", "size": str(_SIZES[0])} | request.args.to_dict()
    chosen = {name: request.form.get(name, counted[name]) for name in ("from", "until", "size")}
    if "count" in request.form:
        return redirect(url_with(**chosen))
    if "part" in request.form and not chosen.items() <= counted.items():
        flash("The parts are counted again for your choices. Nothing was downloaded yet.", "info")
        return redirect(url_with(**chosen))
    dates = {name: chosen[name] for name in ("from", "until")}
    try:
        if subject:
            period = filters.parse(dates, viewer_zone())
            order = bundling.Order(about, subject.label, actor(), viewer_zone(), period.since, period.before)
        if order and request.method == "POST":
            return _download(_chosen_part(order))
    except UserError as error:
        refusal = str(error)
    size = next((one for one in _SIZES if str(one) == chosen["size"]), _SIZES[0])
    parts = order.parts(size) if order else []
    page = render_template(
        "evidence/bundle.html",
        subject=subject,
        refusal=refusal,
        period=dates,
        parts=parts,
        size=size,
        sizes=_SIZES,
        withheld=count_up_to_limit(*order.conditions(), ~visibility.readable(actor())) if order else 0,
        fingerprint=signing.fingerprint(signing.site_key().public_key()),
    )
    return page, 400 if refusal else 200


@needs("history")
def public_key() -> Response:
    response = Response(signing.as_pem(signing.site_key().public_key()), mimetype="application/x-pem-file")
    response.headers.set("Content-Disposition", "attachment", filename=bundle_format.PUBLIC_KEY)
    return response


def _chosen_part(order: bundling.Order) -> bundling.Order:
    if "part" not in request.form:
        return order
    if not (ids := re.fullmatch(r"([0-9]{1,18})-([0-9]{1,18})", request.form["part"])):
        raise UserError("A part is named by its first and last notification, such as 1-2000.")
    first, last = map(int, ids.groups())
    return replace(order, ids=(first, last), title=f"{order.title}, only notifications {first} to {last}")


def _download(order: bundling.Order) -> Response:
    about = "-".join(map(str, (*order.about.split(":"), *(order.ids or ()))))
    name = f"evidence-{about}-{clock.now().astimezone(order.zone):%Y-%m-%d}.zip"
    with ExitStack() as on_failure:
        file = on_failure.enter_context(TemporaryFile())
        bundling.write(order, file)
        on_failure.pop_all()  # The response closes it.
    response = send_file(file, "application/zip", as_attachment=True, download_name=name)
    response.headers["Cache-Control"] = "no-store"
    return response
