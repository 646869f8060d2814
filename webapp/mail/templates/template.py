"""One subject and one Markdown body give a mail's subject, text and HTML.

Jinja runs first and gives an outline: the author's text, with a mark in place of each value. Markdown and the layout
are applied once for each distinct outline, so a mailing pays for them once, a condition may wrap any part of the
Markdown, and no value is ever read as markup.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from html import escape
from typing import NamedTuple, Self
from urllib.parse import quote

from jinja2 import Template

from webapp.mail.mime.headers import one_line
from webapp.mail.templates.defaults import base_language, translations
from webapp.mail.templates.look import Look
from webapp.mail.templates.sandbox import EMPTY, END, LINKABLE, MARKS, TEXT, URL, Program, TemplateProblem
from webapp.paths import TEMPLATES

__all__ = ["Look", "MailTemplate", "Rendered", "TemplateProblem"]

MAX_SUBJECT = 500
_MARK = re.compile(f"[{MARKS}]")
_SLOT = re.compile(rf"([{TEXT}{EMPTY}{URL}])(-?\d+){END}")
_LAST_VALUE = f"{TEXT}-1{END}"


class Rendered(NamedTuple):
    subject: str
    text: str
    html: str


@dataclass(frozen=True, slots=True)
class MailTemplate:
    _subject: Program
    _body: Program

    @classmethod
    def compile(cls, subject: str, body: str, variables: Collection[str]) -> Self:
        for field, source in (("subject", subject), ("body", body)):
            if not source.strip():
                raise TemplateProblem(f"The {field} is empty.", field=field, line=1)
        return cls(Program("subject", subject, variables), Program("body", body, variables))

    def render(self, values: Mapping[str, object], look: Look) -> Rendered:
        """A variable that `values` lacks counts as None."""
        outline, shown = self._body.run(values)
        preferences = str(values.get("preferences_link") or "")
        text, html = _forms(outline, look, bool(LINKABLE.fullmatch(preferences)))
        shown = [value.replace("\r\n", "\n").replace("\r", "\n") if "\r" in value else value for value in shown]
        shown.append(preferences)
        escaped = list(map(_as_html, shown))
        return Rendered(self._render_subject(values), text.fill(shown, shown), html.fill(escaped, shown))

    def _render_subject(self, values: Mapping[str, object]) -> str:
        """A mailing's mails mostly share their subject, so one that is made of text alone is remembered."""
        used = [values.get(name) for name in self._subject.variables_used]
        return (_remembered_subject if set(map(type, used)) <= {str} else _subject)(self._subject, *used)


def _subject(program: Program, *used: object) -> str:
    outline, shown = program.run(dict(zip(program.variables_used, used, strict=True)))
    subject, *rest = _MARK.split(outline)
    for value, piece in zip(shown, rest, strict=True):
        subject += value + piece
    subject = one_line(subject)
    return subject if len(subject) <= MAX_SUBJECT else subject[: MAX_SUBJECT - 1] + "…"


_remembered_subject = lru_cache(maxsize=8)(_subject)


@lru_cache(maxsize=32)  # A mailing's mails share most of their values.
def _as_html(value: str) -> str:
    return escape(value).replace("\n", "<br>\n")


class _Form:
    """Finished text with gaps for the values."""

    def __init__(self, content: str) -> None:
        self._start, *rest = _SLOT.split(content)
        self._gaps = [(rest[at] == URL, int(rest[at + 1]), rest[at + 2]) for at in range(0, len(rest), 3)]

    def fill(self, values: list[str], raw: list[str]) -> str:
        pieces = [self._start]
        for inside_url, number, after in self._gaps:
            pieces += quote(raw[number], safe="@", errors="replace") if inside_url else values[number], after
        return "".join(pieces)


@lru_cache(maxsize=256)
def _forms(outline: str, look: Look, has_preferences: bool) -> tuple[_Form, _Form]:
    from webapp.mail.templates.markup import convert  # Keeps markdown-it out of the start of every command.

    text, html = convert(outline, look)
    site_name = one_line(_MARK.sub("", look.site_name))
    label = translations(look.language).gettext("Unsubscribe or change your preferences") if has_preferences else ""
    footer = "\n".join(filter(None, [site_name, label and f"{label}: {_LAST_VALUE}"]))
    page = _layout().render(
        look=look,
        site_name=site_name,
        language=base_language(look.language),
        content=html,
        preferences_label=label,
        preferences_link=_LAST_VALUE,
    )
    return _Form(f"{text}\n\n-- \n{footer}\n" if footer else f"{text}\n"), _Form(page)


@cache
def _layout() -> Template:
    source = (TEMPLATES / "mail" / "layout.html").read_text(encoding="utf-8")
    layout: Template = Template(source, autoescape=True, trim_blocks=True, keep_trailing_newline=True)
    return layout
