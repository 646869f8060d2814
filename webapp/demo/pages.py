"""What the demo adds to the site: its banner, and the Inbox."""

from itertools import islice

from flask import Blueprint, Flask, Response, abort, current_app, render_template, request, url_for

from webapp.accounts.permissions import ADMIN
from webapp.demo.inbox import Arrival, Inbox
from webapp.mail.mime.reading import read_message
from webapp.web import navigation
from webapp.web.access import signed_in, viewer
from webapp.web.history.message import framed
from webapp.words import fold, search_words

blueprint = Blueprint("inbox", __name__, url_prefix="/inbox")
_INBOX, _PAGE = "postbook.inbox", 30
_LINKS_OPEN = "allow-popups allow-popups-to-escape-sandbox"


def install(app: Flask, inbox: Inbox) -> None:
    # Browsers share cookies between ports, so under the usual name the demo would sign people out of the real site.
    app.config.update(SESSION_COOKIE_NAME="postbook-demo", BANNER="demo/banner.html")
    app.extensions[_INBOX] = inbox
    app.register_blueprint(blueprint)
    app.jinja_env.globals.update(menu=_menu, may_read_inbox=_is_admin)


@blueprint.before_request
def _require_admin() -> None:
    if not _is_admin():
        abort(403, "The Inbox holds other people's personal links, so only an admin may open it.")


@blueprint.get("")
@signed_in
def index() -> str:
    wanted = search_words(request.args.get("q", ""))
    arrivals = _inbox().newest_first(request.args.get("before", ""))
    matching = (mail for mail in arrivals if all(word in fold(mail.address, mail.to, mail.subject) for word in wanted))
    found = list(islice(matching, _PAGE + 1))
    return render_template("demo/inbox.html", mails=found[:_PAGE], has_older=len(found) > _PAGE)


@blueprint.get("/<key>")
@signed_in
def show(key: str) -> str:
    mail = _required(key)
    return render_template("demo/mail.html", mail=mail, message=read_message(mail.data), sandbox=_LINKS_OPEN)


@blueprint.get("/<key>/body")
@signed_in
def body(key: str) -> Response:
    """Its links open in a new tab, and lead here even if the demo had another port when the mail came."""
    mail = _required(key)
    html = read_message(mail.data).html.replace(f'href="{mail.site_url}/', f'href="{request.script_root}/')
    return framed(html.replace("<a ", '<a target="_blank" rel="noopener" '), allow=_LINKS_OPEN)


def _menu() -> dict[str, list[navigation.Link]]:
    link = navigation.Link("Inbox", url_for("inbox.index"), request.blueprint == blueprint.name)
    return navigation.menu() | ({"Demo": [link]} if _is_admin() else {})


def _is_admin() -> bool:
    return (user := viewer()) is not None and user.role.name == ADMIN


def _inbox() -> Inbox:
    inbox: Inbox = current_app.extensions[_INBOX]
    return inbox


def _required(key: str) -> Arrival:
    return _inbox().find(key) or abort(404, "The Inbox has no such mail.")
