import pytest

from webapp.mail.templates import sandbox
from webapp.mail.templates.template import Look, MailTemplate, TemplateProblem

VALUES = {"title": "T" * 1000, "rows": [{"n": 1}] * 100}
LEAD_IN = "one\n{% if title %}\ntwo\n{% endif %}\n"


def problem(body, subject="s"):
    with pytest.raises(TemplateProblem) as caught:
        MailTemplate.compile(subject, body, VALUES).render(VALUES, Look("", "", None, "en"))
    return caught.value


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{{ titel }}", "no variable “titel”. Did you mean “title”?"),
        ("{{ self }}", "no variable “self”"),
        ("{{ title b }}", "cannot be read"),
        ("{% endfor %}", "{% endfor %} is not a tag that can stand here"),
        ("{{ 'a' * 10 }}", "operator *"),
        ("{{ 9 ** 99999999 }}", "operator **"),
        ("{{ '%999999999s' % 1 }}", "operator %"),
        ("{{ title ~ title }}", "Joining"),
        ("{{ title[::-1] }}", "Slicing"),
        ("{{ range(999999999) }}", "Calling"),
        ("{{ title.center(999999999) }}", "Calling"),
        ("{{ title|center(999999999) }}", "no filter “center”"),
        ("{{ title|safe }}", "no filter “safe”"),
        ("{{ title is callable }}", "no test"),
        ("{{ title.__class__ }}", "no field"),
        ("{% include 'x' %}", "include"),
        ("{% macro m() %}{% endmacro %}", "macro"),
        ("{% autoescape false %}{% endautoescape %}", "not allowed"),
        ("{% for r in rows recursive %}{% endfor %}", "recursive"),
        ("{% set a = [rows, rows] %}", "fixed words"),
        ("{{ title" + "|upper" * 100 + " }}", "nested too deeply"),
    ],
)
def test_refused_before_it_runs_with_the_line(source, cause):
    with pytest.raises(TemplateProblem) as caught:
        MailTemplate.compile("s", LEAD_IN + source, VALUES)
    assert cause in caught.value.message
    assert (caught.value.field, caught.value.line) == ("body", 5)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{{ title['__class__'] }}", "no field “__class__”"),
        ("{{ title.upper }}", "no field “upper”"),
        ("{% for r in rows %}{{ r.m }}{% endfor %}", "no field “m”"),
        ("{{ rows }}", "Only text and numbers"),
        ("{{ title + title }}", "whole numbers"),
        ("{{ title|upper(1) }}", "filter “upper”"),
        ("{{ title < 1 }}", "cannot be used in this way"),
        ("{% for a in rows %}{% for b in rows if false %}{% endfor %}{% endfor %}", "5,000 times"),
        ("{% for a in title %}{{ title }}{{ title }}{% endfor %}", "1,000,000 characters"),
        ("{% for a in title %}{% set b = title|upper|lower %}{% endfor %}", "1,000,000 characters"),
        ("{% for a in title %}" + "x" * 200 + "{% endfor %}", "repeats past"),
    ],
)
def test_stopped_while_it_runs_with_the_line(source, cause):
    found = problem(LEAD_IN + source)
    assert cause in found.message
    assert found.line == 5


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("x" * 20_001, "longer than 20,000"),
        (" \n", "empty"),
        ("{{" + "(" * 5000 + "1" + ")" * 5000 + "}}", "too complex"),
        ("{% for a in rows %}" * 25 + "{% endfor %}" * 25, "too complex"),
        ("{{ " + "9" * 9000 + " }}", "too complex"),
        ("*" * 4000 + "a" + "*" * 4000, "nested too deeply"),
        ("> " * 30 + "a", "nested too deeply"),
    ],
    ids=range(7),
)
def test_oversized_source_is_refused(source, cause):
    assert cause in problem(source).message


def test_time_is_bounded(monkeypatch):
    monkeypatch.setattr(sandbox, "thread_time", iter(range(1, 100)).__next__)
    assert "takes longer" in problem("{% for r in rows %}{% endfor %}").message


def test_problem_names_the_subject():
    assert str(problem("x", subject="{{ rows }}")).startswith("line 1: subject: ")
