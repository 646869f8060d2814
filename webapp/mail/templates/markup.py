"""Turns a Markdown outline into HTML and plain text. Values are not in it, only their numbered marks."""

import re
from html import escape
from itertools import count
from textwrap import indent
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from webapp.mail.templates.look import Look
from webapp.mail.templates.sandbox import EMPTY, END, LINKABLE, TEXT, URL, TemplateProblem

_MARK = re.compile(f"[{TEXT}{EMPTY}{URL}]")
_EMPTY_SLOT = re.compile(rf"{EMPTY}\d+{END}")
_FILLED_SLOT = re.compile(rf"[{TEXT}{URL}](\d+){END}")
_MAX_DEPTH = 16  # From 20 on, markdown-it drops content without a word.
_GAP = "margin:0 0 16px"


class _Markdown(MarkdownIt):
    """Leaves link targets as written. `_Writer` judges them, knowing which parts are values."""

    def normalizeLink(self, url: str) -> str:  # noqa: N802
        return url

    def normalizeLinkText(self, link: str) -> str:  # noqa: N802
        return link

    def validateLink(self, url: str) -> bool:  # noqa: N802
        return True


_MARKDOWN = _Markdown("commonmark", {"html": False}).disable(["code", "reference", "image"])


class Both(NamedTuple):
    text: str
    html: str


def convert(outline: str, look: Look) -> Both:
    """In the result a value is a mark, its number and END. The mark is URL where it must be percent-encoded."""
    numbers = count()
    numbered = _MARK.sub(lambda mark: f"{mark[0]}{next(numbers)}{END}", outline)
    tokens = _MARKDOWN.parse(numbered)
    if any(each.level > _MAX_DEPTH for token in tokens for each in (token, *(token.children or ()))):
        raise TemplateProblem("The Markdown is nested too deeply.", field="body", line=1)
    return _Writer(look).blocks(SyntaxTreeNode(tokens))


def _join(parts: list[Both], text_gap: str, html_gap: str) -> Both:
    kept = [part for part in parts if part.text]
    return Both(text_gap.join(part.text for part in kept), html_gap.join(part.html for part in kept))


def _slots(content: str, mark: str = TEXT) -> str:
    return _FILLED_SLOT.sub(rf"{mark}\1{END}", _EMPTY_SLOT.sub("", content))


def _literal(content: str) -> Both:
    text = _slots(content)
    return Both(text, escape(text))


def _target(link: SyntaxTreeNode) -> str | None:
    """The link's address, if its scheme is certain to be safe. A value after the start cannot leave its place."""
    href = _EMPTY_SLOT.sub("", str(link.attrs["href"])).replace(" ", "%20")
    if href.startswith(URL):
        first, _, rest = href.partition(END)
        return _slots(first + END) + _slots(rest, URL)
    return _slots(href, URL) if LINKABLE.fullmatch(href) else None


class _Writer:
    def __init__(self, look: Look) -> None:
        self._link = f'class="link" style="color:{look.link_colour}"'
        self._button = (
            f'style="display:inline-block;padding:12px 22px;border-radius:6px;font-weight:600;text-decoration:none;'
            f'background:{look.fill_colour};color:{look.colour_on_fill}" class="button"'
        )

    def blocks(self, parent: SyntaxTreeNode, text_gap: str = "\n\n") -> Both:
        return _join([self._block(node) for node in parent.children], text_gap, "\n")

    def _block(self, node: SyntaxTreeNode) -> Both:
        match node.type:
            case "paragraph":
                return self._paragraph(node)
            case "heading":
                text, html = self._lines(node.children[0])
                size = {"h1": 22, "h2": 19}.get(node.tag, 16)
                return Both(text, f'<{node.tag} style="{_GAP};font-size:{size}px;line-height:1.3">{html}</{node.tag}>')
            case "bullet_list" | "ordered_list":
                return self._list(node)
            case "blockquote":
                text, html = self.blocks(node)
                style = f"{_GAP};padding-left:14px;border-left:3px solid #9ca3af"
                return Both(text, f'<blockquote style="{style}">{html}</blockquote>')
            case "hr":
                return Both("----", '<hr style="margin:20px 0;border:0;border-top:1px solid #9ca3af">')
        text, html = _literal(node.content.rstrip("\n"))
        return Both(text, f'<pre style="{_GAP};white-space:pre-wrap">{html}</pre>')

    def _paragraph(self, node: SyntaxTreeNode) -> Both:
        inline = node.children[0]
        if node.level == 0 and [child.type for child in inline.children] == ["link"]:
            link = inline.children[0]
            is_aimless = not _slots(str(link.attrs["href"]))
            text, html = Both("", "") if is_aimless else self._anchor(link, self._button)
        else:
            text, html = self._lines(inline)
        return Both(text, html if node.hidden else f'<p style="{_GAP}">{html}</p>')

    def _list(self, node: SyntaxTreeNode) -> Both:
        start = int(node.attrs.get("start", 1))
        items: list[Both] = []
        for child in node.children:
            text, html = self.blocks(child, "\n")
            if text:
                bullet = f"{start + len(items)}. " if node.tag == "ol" else "- "
                items.append(Both(bullet + indent(text, " " * len(bullet)).lstrip(), f"<li>{html}</li>"))
        text, html = _join(items, "\n", "\n")
        first = f' start="{start}"' if start != 1 else ""
        return Both(text, f'<{node.tag}{first} style="{_GAP};padding-left:24px">\n{html}</{node.tag}>')

    def _lines(self, inline: SyntaxTreeNode) -> Both:
        """A line that holds nothing but empty values is left out."""
        text, html = self._spans(inline)
        text_lines = filter(None, map(str.strip, text.split("\n")))
        return Both("\n".join(text_lines), "<br>\n".join(filter(None, map(str.strip, html.split("\n")))))

    def _spans(self, parent: SyntaxTreeNode) -> Both:
        return _join([self._span(node) for node in parent.children], "", "")

    def _span(self, node: SyntaxTreeNode) -> Both:
        match node.type:
            case "softbreak" | "hardbreak":
                return Both("\n", "\n")
            case "link":
                return self._anchor(node, self._link)
            case "strong" | "em":
                text, html = self._spans(node)
            case "code_inline":
                text, html = _literal(node.content)
            case _:
                return _literal(node.content)
        return Both(text, f"<{node.tag}>{html}</{node.tag}>")

    def _anchor(self, link: SyntaxTreeNode, attributes: str) -> Both:
        label, target = self._spans(link), _target(link)
        if target is None:
            return _join([label, _literal(str(link.attrs["href"]))], ": ", ": ")
        shown = target.removeprefix("mailto:")
        text = shown if label.text in ("", target, shown) else f"{label.text}: {shown}"
        return Both(text, f'<a href="{escape(target)}" {attributes}>{label.html or escape(shown)}</a>')
