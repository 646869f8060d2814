"""Retry, Resend, Cancel and Dismiss: of one mail, or of all that match a filter."""

from typing import Any

from flask import abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue, RouteCallable

from webapp.db import db
from webapp.errors import UserError
from webapp.history import bulk, filters, lookup, missed, visibility
from webapp.jobs import queues
from webapp.outbox import actions, checks
from webapp.outbox.kinds import Stop
from webapp.outbox.models import Notification
from webapp.web.access import actor, may_open
from webapp.web.display import plural, sentence, site, viewer_zone


def retry(notification_id: int) -> ResponseReturnValue:
    mail = _mail(notification_id)
    found = checks.foresee([mail], site(), retrying=True, requested_by=actor().name)[mail.id]
    try:
        ids = actions.retry(mail, actor().name, request.form.get("attempts_seen", type=int))
    except UserError as refusal:
        return _refused(mail, refusal)
    db.session.commit()
    queues.dispatch(ids)
    if ids and isinstance(found, Stop):
        return _show(mail, f"It will be {found.status} and not sent. {found.reason}", "warning")
    return _show(mail, "Another attempt is on its way." if ids else "It has been retried already.")


def resend(notification_id: int) -> ResponseReturnValue:
    mail = _mail(notification_id)
    try:
        seen = request.form.get("resends_seen", type=int), request.form.get("verdict_seen")
        again, _ = actions.resend(mail, actor().name, *seen)
    except UserError as refusal:
        return _refused(mail, refusal)
    db.session.commit()
    queues.dispatch([again.id])
    return _show(again, f"This is the resend of notification {notification_id}.")


def cancel(notification_id: int) -> ResponseReturnValue:
    mail = _mail(notification_id)
    try:
        actions.cancel(mail, actor().name)
    except UserError as refusal:
        return _refused(mail, refusal)
    db.session.commit()
    return _show(mail, "It will not be sent.")


def dismiss(notification_id: int) -> ResponseReturnValue:
    mail = _mail(notification_id)
    try:
        actions.dismiss(mail, actor().name)
    except UserError as refusal:
        return _refused(mail, refusal)
    db.session.commit()
    return _show(mail, "It is dismissed, and no longer needs attention.")


def send_missed() -> ResponseReturnValue:
    ids = [one for one in request.form.getlist("id", type=int) if 0 < one < 2**63][: missed.MOST]
    if sent := missed.send(ids, actor()):
        flash(f"{plural(sent, 'missed mail is', 'missed mails are')} queued.", "success")
    else:
        flash("Nothing was sent: no mail was ticked, or it has been sent or has stopped being true since.", "info")
    mail = db.session.get(Notification, ids[0]) if ids else None
    return _to("history.index", recipient=mail and mail.recipient)


def propose() -> ResponseReturnValue:
    if (action := request.form.get("action", "")) not in bulk.APPLIES_TO:
        abort(400, "The action must be retry, cancel or dismiss.")
    actor().require("history")
    given = filters.given(request.args)
    found = lookup.find(filters.parse(given, viewer_zone()), actor())
    counted = bulk.propose(action, found.conditions, filters.described(given), actor())
    return render_template("history/bulk.html", action=action, counted=counted, given=given)


def confirm() -> ResponseReturnValue:
    try:
        flash(_outcome(bulk.confirm(request.form.get("token", ""), actor())), "success")
    except UserError as refusal:
        db.session.rollback()
        flash(sentence(refusal.message), "warning")
    return _to("history.index", **filters.given(request.args))


def _outcome(done: bulk.Done) -> str:
    deed = {"retry": "queued for a retry", "cancel": "cancelled", "dismiss": "dismissed"}[done.action]
    closed = f" {plural(done.outdated, 'outdated mail was', 'outdated mails were')} dismissed." if done.outdated else ""
    if not done.counted:
        return closed.strip() or "Nothing was changed."
    if done.changed is None:
        return f"{plural(done.counted, 'mail')} will be {deed} by a worker, in the background.{closed}"
    rest = done.counted - done.changed
    moved_on = f" {plural(rest, 'mail')} had moved on since the count." if rest else ""
    return f"{plural(done.changed, 'mail was', 'mails were')} {deed}.{moved_on}{closed}"


def _mail(notification_id: int) -> Notification:
    mail = db.get_or_404(Notification, notification_id)
    visibility.require(actor(), mail)
    return mail


def _refused(mail: Notification, refusal: UserError) -> ResponseReturnValue:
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
    "/<bigint:notification_id>/dismiss": dismiss,
    "/missed": send_missed,
    "/bulk": propose,
    "/bulk/confirm": confirm,
}
