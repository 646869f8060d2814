"""The part of Jinja that a mail template may use. Nothing in it can call code or make a value grow."""

import re
from collections.abc import Callable, Collection
from difflib import get_close_matches

from jinja2 import Environment, TemplateError, TemplateSyntaxError, Undefined, meta, nodes

_MAX_DEPTH = 40
_ALLOWED = (
    *(nodes.Template, nodes.Output, nodes.TemplateData, nodes.If, nodes.For, nodes.Assign),
    *(nodes.Name, nodes.Const, nodes.List, nodes.Tuple, nodes.Getattr, nodes.Getitem),
    *(nodes.Filter, nodes.Test, nodes.Keyword, nodes.CondExpr, nodes.Compare, nodes.Operand),
    *(nodes.And, nodes.Or, nodes.Not, nodes.Neg, nodes.Add, nodes.Sub),
)
_NAMES = {
    "Call": "Calling a function",
    "Concat": "Joining with ~",
    "Slice": "Slicing",
    "Mul": "The operator *",
    "Pow": "The operator **",
    "Mod": "The operator %",
    "Div": "The operator /",
    "FloorDiv": "The operator //",
}
_TAGS_ALONE = re.compile(r"^[ \t]*((?:\{%(?:(?!%\}).)*%\}|\{#(?:(?!#\}).)*#\})+)[ \t]*\n", re.MULTILINE)


def parse(environment: Environment, source: str, variables: Collection[str]) -> nodes.Template:
    try:
        tree = environment.parse(_TAGS_ALONE.sub(_swallow_line, source))
    except TemplateSyntaxError as error:
        raise TemplateSyntaxError(_in_own_words(error.message or ""), error.lineno) from error
    _check(environment, tree, 0)
    assigned = {each.target.name for each in tree.find_all(nodes.Assign) if isinstance(each.target, nodes.Name)}
    unknown = meta.find_undeclared_variables(tree) - set(variables) - assigned | {"self"}
    for name in tree.find_all(nodes.Name):
        if name.name in unknown:
            close = get_close_matches(name.name, list(variables), n=1)
            hint = f"Did you mean “{close[0]}”?" if close else f"The variables are: {', '.join(sorted(variables))}."
            raise TemplateSyntaxError(f"There is no variable “{name.name}”. {hint}", name.lineno)
    return tree


def _in_own_words(message: str) -> str:
    """Jinja's messages speak of tokens and of Jinja itself."""
    if tag := re.search(r"unknown tag '(\w+)'", message):
        return f"{{% {tag[1]} %}} is not a tag that can stand here."
    if block := re.search(r"needs to be closed is '(\w+)'", message):
        return f"A {{% {block[1]} %}} is not closed. End it with {{% end{block[1]} %}}."
    return "This cannot be read. Check that each {{, {% and {# is closed, and what stands inside it."


def _swallow_line(match: re.Match[str]) -> str:
    """A tag on a line of its own leaves no empty line. The break moves inside it, which keeps the line numbers."""
    tags = match[1]
    return match[0] if tags[-3] in "-+" else f"{tags[:-2]}\n{tags[-2:]}"


def _check(environment: Environment, node: nodes.Node, depth: int) -> None:
    if objection := "This is nested too deeply." if depth > _MAX_DEPTH else _objection(environment, node):
        raise TemplateSyntaxError(objection, node.lineno or 1)
    for child in node.iter_child_nodes():
        child.lineno = child.lineno or next(child.iter_child_nodes(), node).lineno or node.lineno
        _check(environment, child, depth + 1)


def _objection(environment: Environment, node: nodes.Node) -> str | None:
    match node:
        case _ if not isinstance(node, _ALLOWED):
            kind = type(node).__name__
            return f"{_NAMES.get(kind, f'“{kind.lower()}”')} is not allowed in a mail template."
        case nodes.For(recursive=True):
            return "A loop cannot be recursive."
        case nodes.Filter(name=name) if name not in environment.filters:
            known = ", ".join(sorted(filter(str.isidentifier, environment.filters)))
            return f"There is no filter “{name}”. The filters are: {known}."
        case nodes.Test(name=name) if name not in environment.tests:
            return f"There is no test “{name}”. The tests are: {', '.join(sorted(environment.tests))}."
        case nodes.Getattr(attr=name) if name.startswith("_"):
            return f"There is no field “{name}”."
        case nodes.List() | nodes.Tuple() if not all(isinstance(item, nodes.Const) for item in node.items):
            return "A list can only hold fixed words and numbers."
    return None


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
