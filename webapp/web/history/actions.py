"""Retry, Resend and Cancel: of one mail, or of all that match a filter."""

from typing import Any

from flask import abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue, RouteCallable

from webapp.db import db
from webapp.errors import Refused
from webapp.evidence import bulk, filters, lookup, visibility
from webapp.jobs import queues
from webapp.outbox import actions
from webapp.outbox.models import Notification
from webapp.web.access import actor, may_open
from webapp.web.display import plural, sentence, viewer_zone


def retry(notification_id: int) -> ResponseReturnValue:
    mail = _mail(notification_id)
    try:
        ids = actions.retry(mail, actor().name, request.form.get("attempts_seen", type=int))
    except Refused as refusal:
        return _refused(mail, refusal)
    db.session.commit()
    queues.dispatch(ids)
    return _show(mail, "Another attempt is on its way." if ids else "It has been retried already.")


def resend(notification_id: int) -> ResponseReturnValue:
    mail = _mail(notification_id)
    try:
        again = actions.resend(mail, actor().name, request.form.get("resends_seen", type=int))
    except Refused as refusal:
        return _refused(mail, refusal)
    db.session.commit()
    queues.dispatch([again.id])
    return _show(again, f"This is the resend of notification {notification_id}.")


def cancel(notification_id: int) -> ResponseReturnValue:
    mail = _mail(notification_id)
    try:
        actions.cancel(mail, actor().name)
    except Refused as refusal:
        return _refused(mail, refusal)
    db.session.commit()
    return _show(mail, "It will not be sent.")


def propose() -> ResponseReturnValue:
    if (action := request.form.get("action", "")) not in bulk.APPLIES_TO:
        abort(400, "The action must be retry or cancel.")
    actor().require("history")
    given = filters.given(request.args)
    found = lookup.find(filters.parse(given, viewer_zone()), actor())
    counted = bulk.propose(action, found.conditions, filters.described(given), actor())
    return render_template("history/bulk.html", action=action, counted=counted, given=given)


def confirm() -> ResponseReturnValue:
    try:
        flash(_outcome(bulk.confirm(request.form.get("token", ""), actor())), "success")
    except Refused as refusal:
        db.session.rollback()
        flash(sentence(refusal.message), "warning")
    return _to("history.index", **filters.given(request.args))


def _outcome(done: bulk.Done) -> str:
    deed = "queued for a retry" if done.action == "retry" else "cancelled"
    if done.changed is None:
        return f"{plural(done.counted, 'mail')} will be {deed} by a worker, in the background."
    rest = done.counted - done.changed
    moved_on = f" {plural(rest, 'mail')} had moved on since the count." if rest else ""
    return f"{plural(done.changed, 'mail was', 'mails were')} {deed}.{moved_on}"


def _mail(notification_id: int) -> Notification:
    mail = db.get_or_404(Notification, notification_id)
    visibility.require(actor(), mail)
    return mail


def _refused(mail: Notification, refusal: Refused) -> ResponseReturnValue:
    db.session.rollback()
    return _show(mail, sentence(refusal.message), "error")


def _show(mail: Notification, message: str, tone: str = "success") -> ResponseReturnValue:
    flash(message, tone)
    return _to("history.show", notification_id=mail.id)


def _to(endpoint: str, **arguments: Any) -> ResponseReturnValue:
    return redirect(url_for(endpoint, **arguments) if may_open(endpoint) else url_for("start"))


ROUTES: dict[str, RouteCallable] = {
    "/<bigint:notification_id>/retry": retry,
    "/<bigint:notification_id>/resend": resend,
    "/<bigint:notification_id>/cancel": cancel,
    "/bulk": propose,
    "/bulk/confirm": confirm,
}
