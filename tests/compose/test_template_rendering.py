import pytest
from bs4 import BeautifulSoup
from hypothesis import given, settings
from hypothesis import strategies as st

from webapp.mail.templates.template import Look, MailTemplate

LOOK = Look("", "#0055aa", None, "en")


def render(body, look=LOOK, **values):
    mail = MailTemplate.compile("Subject", body, values).render(values, look)
    return mail.text.removesuffix("\n"), BeautifulSoup(mail.html, "html.parser").select_one(".card")


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("# Hi\n\n**{{ a }}** and *b* `c`", "Hi\n\nA and b c"),
        ("See [the plan](https://x.org/a_b_c).", "See the plan: https://x.org/a_b_c."),
        ("<https://x.org> <me@x.org>", "https://x.org me@x.org"),
        ("one\n{% if no %}\ntwo\n{% endif %}\nthree", "one\nthree"),
        ("one\r\n  {% if a %}\r\ntwo\r\n  {% endif %}\r\n{# note #}\r\nthree", "one\ntwo\nthree"),
        ("one{% if a %}!{% endif %}\ntwo", "one!\ntwo"),
        ("one{% if a %}\n\ntwo{% endif %} end", "one\n\ntwo end"),
        ("{% for r in rows %}\n1. {{ r.n }}/{{ loop.length }}\n{% endfor %}", "1. 5/2\n2. 0/2"),
        ("- x\n{% if no %}\n- y\n{% endif %}\n- {{ no }}\n- z\n  - w", "- x\n- z\n  - w"),
        ("x\n\n**{{ no }}**\n\n[Go]({{ no }})\n\ny", "x\n\ny"),
        ("{% for r in no %}x{% else %}none{% endfor %}", "none"),
        ("a{{ no|upper }}{{ 'b' if no }} {{ no|default('c') }} {{ rows|length - 1 }}", "a c 1"),
        ("{% if a %}{% set b = 'x' %}{% endif %}{{ b }} {{ 'abcdef'|truncate(4) }}", "x abc…"),
        ("{{ (rows|first).n }} {{ rows[1]['n'] }} {{ rows[0].other|default('-') }}", "5 0 -"),
        ("\ufdd00\ufdd3&#xfdd0;{{ a }}", "0\ufffdA"),
    ],
)
def test_one_body_gives_both_parts(body, text):
    plain, card = render(body, a="A", no=None, rows=[{"n": 5}, {"n": 0}])
    assert plain == text
    assert "*" not in card.get_text()
    assert all(tag.get_text() for tag in card.select("p[style$='16px'], li, strong"))


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*"*_`<>&\"'[]()#\n\\\ufdd0\ufdd30", "<b>", "{{ v }}", "https://x.org"])).map("".join))
def test_a_value_is_never_markup(value):
    text, card = render("a{{ v }}b", v=value)
    paragraph = card.select("p")[-1]
    assert text == f"a{value}b"
    assert [tag.name for tag in paragraph.find_all()] == ["br"] * value.count("\n")


def test_authors_html_and_images_load_nothing():
    _, card = render('<img src="https://x.org/a"><script>x</script>\n\n![a](https://x.org/a)')
    assert not card.select("img, script")


def test_only_a_link_alone_is_a_button():
    url = 'https://x.org/?a=1&b="2"'
    text, card = render("[Join]({{ url }})\n\nor [this]({{ url }})", url=url)
    assert [(a["class"], a["href"]) for a in card.select("a")] == [(["button"], url), (["link"], url)]
    assert text == f"Join: {url}\n\nor this: {url}"


@pytest.mark.parametrize("target", ["{{ v }}", "{{ no }}{{ v }}", "java{{ v }}", "javascript:x"])
@pytest.mark.parametrize("value", ["javascript:alert(1)", " https://x.org", "script:x", "data:text/html,x", "//x.org"])
def test_other_schemes_are_no_links(target, value):
    assert not render(f"[Go]({target})", v=value, no="")[1].select("a")


def test_value_inside_an_address_is_percent_encoded():
    text, card = render("[Map](https://x.org/?q={{ v }})", v="1 Rue & Café")
    assert card.a["href"] == text.removeprefix("Map: ") == "https://x.org/?q=1%20Rue%20%26%20Caf%C3%A9"


def test_subject_is_one_plain_line():
    mail = MailTemplate.compile("*Re* {{ v }}", "x", ["v"]).render({"v": "<A> & B\r\nBcc: c\n"}, LOOK)
    assert mail.subject == "*Re* <A> & B Bcc: c"


def test_footer_offers_preferences_whatever_the_body_says():
    template, look = MailTemplate.compile("s", "x", []), Look("A & <B>", "#fff", "logo@x", "de-AT")
    mail = template.render({"preferences_link": "https://x.org/p"}, look)
    page = BeautifulSoup(mail.html, "html.parser")
    assert mail.text == "x\n\n-- \nA & <B>\nAbbestellen oder Einstellungen ändern: https://x.org/p\n"
    assert (page.a["href"], page.img["src"], page.p.get_text()) == ("https://x.org/p", "cid:logo@x", "A & <B>")
    assert "Abbestellen" not in "".join(template.render({"preferences_link": ""}, look))


@pytest.mark.parametrize(
    ("colour", "expected"),
    [
        ("#005", ("#000055", "#ffffff", "#000055")),
        ("#ffff00", ("#ffff00", "#000000", "#787800")),
        ("red;background:url(x)", ("#374151", "#ffffff", "#374151")),
    ],
)
def test_any_colour_stays_readable(colour, expected):
    look = Look("", colour, None, "en")
    assert (look.fill_colour, look.colour_on_fill, look.link_colour) == expected


@pytest.mark.parametrize(("venue", "subject"), [("Town hall", "Town hall"), ("", "Online")])
def test_a_name_that_a_subject_sets_is_undefined_until_then(venue, subject):
    source = "{% if venue %}{% set place = venue %}{% endif %}{{ place if place is defined else 'Online' }}"
    assert MailTemplate.compile(source, "Body", ["venue"]).render({"venue": venue}, LOOK).subject == subject
