"""The filters that a mail template may use. Each treats None as nothing."""

from collections.abc import Callable

from jinja2 import TemplateError, Undefined


def as_text(value: object) -> str:
    if isinstance(value, str | int | Undefined):  # A missing field raises here, with its name.
        return str(value)
    if value is None:
        return ""
    raise TemplateError("Only text and numbers can be shown. Go through a list with {% for %}.")


def _default(value: object, fallback: object = "", boolean: bool = True) -> object:
    """Also stands in for an empty value, for which Jinja's own filter needs `boolean`."""
    return fallback if isinstance(value, Undefined) or value in (None, "") else value


def _truncate(value: object, length: int = 255) -> str:
    text = as_text(value)
    return text if len(text) <= length else text[: max(length - 1, 0)].rstrip() + "…"


FILTERS: dict[str, Callable[..., object]] = {
    "capitalize": lambda value: as_text(value).capitalize(),
    "default": _default,
    "first": lambda items: items[0] if items else None,
    "last": lambda items: items[-1] if items else None,
    "length": lambda items: len(items or ()),
    "lower": lambda value: as_text(value).lower(),
    "title": lambda value: as_text(value).title(),
    "trim": lambda value: as_text(value).strip(),
    "truncate": _truncate,
    "upper": lambda value: as_text(value).upper(),
}
