"""How templates show times, numbers and links."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from babel.dates import format_timedelta
from flask import Flask, g, render_template, request, url_for

from webapp import clock, fields, settings
from webapp.mail.templates.defaults import translations
from webapp.web.access import viewer
from webapp.words import plural as plural
from webapp.words import sort_key

T = TypeVar("T")


def site() -> settings.Site:
    """As it was when this request first asked."""
    if "site" not in g:
        g.site = settings.site()
    found: settings.Site = g.site
    return found


def viewer_zone() -> ZoneInfo:
    user = viewer()
    return ZoneInfo((user and user.timezone) or site().settings.timezone)


def local(moment: datetime, zone: str | ZoneInfo | None = None, seconds: bool = False) -> str:
    there = moment.astimezone(ZoneInfo(str(zone)) if zone else viewer_zone())
    return f"{there.day} {there:%b %Y, %H:%M}{f'{there::%S}' if seconds else ''} {there:%Z}"


def relative(moment: datetime) -> str:
    return format_timedelta(moment - clock.now(), threshold=1.5, add_direction=True, locale="en")


def alphabetical(things: Iterable[T], attribute: str) -> list[T]:
    return sorted(things, key=lambda thing: sort_key(getattr(thing, attribute)))


def sentence(text: str) -> str:
    # An address or a field's name keeps its case.
    if text.partition(" ")[0].isalpha():
        text = text[:1].upper() + text[1:]
    return text if text.endswith((".", "?", "!")) else f"{text}."


def url_with(**changes: object) -> str:
    """This page's address with some arguments changed, from its first page on. None removes one."""
    # url_for gives names with an underscore a meaning of their own, and a visitor must not choose those.
    kept = {name: values for name, values in request.args.lists() if name != "page" and not name.startswith("_")}
    kept.pop("endpoint", None)
    arguments: dict[str, Any] = kept | (request.view_args or {}) | changes
    return url_for(request.endpoint or "", **arguments)


def render_in(language: str, template: str, **values: Any) -> str:
    """For the pages that recipients see, whose templates mark each phrase with `_()`."""
    return render_template(template, language=language, _=translations(language).gettext, **values)


def install(app: Flask) -> None:
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.globals.update(site=site, url_with=url_with, viewer_zone=viewer_zone, zone_names=fields.zone_names)
    app.jinja_env.filters.update(local=local, relative=relative, plural=plural, sentence=sentence, number="{:,}".format)
    app.jinja_env.filters.update(alphabetical=alphabetical)
