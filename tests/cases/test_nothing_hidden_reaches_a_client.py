"""Random histories, written out by templates that print every variable they are allowed."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.browser import sqlite_only
from tests.support.cases import case, item
from tests.support.records import edit, person, user
from webapp import clock
from webapp import settings as site_settings
from webapp.cases import links, mail_content, rules
from webapp.cases.models import Case, Side
from webapp.db import db
from webapp.outbox.composing.templates import TemplateVersion
from webapp.outbox.kinds import KINDS

WORDS = {"activity": "text", "message": "text", "task": "title", "document": "name"}
flags = st.fixed_dictionaries({"visible": st.booleans(), "client_action": st.booleans(), "done": st.booleans()})
steps = st.one_of(
    st.tuples(st.just("add"), st.sampled_from(list(WORDS)), st.sampled_from(["staff", "client"]), flags),
    st.tuples(st.just("add"), st.sampled_from(["task", "activity", "document"]), st.just("staff"), flags),
    st.tuples(st.just("flip"), st.integers(0, 9), st.sampled_from(["visible", "client_action", "done"])),
    st.tuples(st.just("status"), st.sampled_from(["open", "waiting", "closed"])),
    st.tuples(st.just("send"), st.booleans()),
)


def write_hostile_templates():
    for kind in KINDS.values():
        if Side.CLIENT in kind.variables and kind.name.startswith("case."):
            everything = " ".join(f"{{{{ {name} }}}}" for name in kind.variables_for("client"))
            version = {"name": kind.template_name("client"), "language": "en", "version": 1, "author": "test"}
            db.session.add(TemplateVersion(**version, subject=everything, body=everything, created_at=clock.now()))
    db.session.commit()


def may_see(record):
    awaited = record.get("client_action") and not record["done"]
    return record["case"] == "permit" and (record["type"] == "message" or record["visible"] or awaited)


def new_item(number, record_type, author, chosen):
    own = {"task": chosen, "message": {"author": author}}.get(
        record_type, {"author": author, "visible": chosen["visible"]}
    )
    return item(record_type, f"secret{number}x", **own, **{WORDS[record_type]: f"secret{number}x"})


def check(office, visitor, items):
    allowed = {record["ref"] for record in items if may_see(record)}
    office.smtp.received.clear()
    office.wait(minutes=61)
    office.drain()
    for mail in office.smtp.to("zoe@example.org"):
        everything = "".join(
            map(str, [mail.message["Subject"], mail.text, mail.message.get_body(["html"]).get_content()])
        )
        assert set(re.findall(r"secret\w*?x", everything, re.IGNORECASE)) <= allowed
    link = links.link(office.get(Case, "permit"), site_settings.site(), clock.now())
    assert set(re.findall(r"secret\w*?x", visitor.get(link.path + link.token).text, re.IGNORECASE)) == allowed


@sqlite_only
@settings(max_examples=25)
@given(history=st.lists(steps, min_size=6, max_size=14))
def test_no_hidden_text_reaches_a_clients_mail_or_page(office, visitor, history):
    office.reset()
    write_hostile_templates()
    items = [item("message", "secretelsewherex", case="other", text="secretelsewherex")]
    office.apply(person(), person("yan"), user(name="secretstaffx"), case(), case("other", client="yan"), *items)
    for number, (step, *details) in enumerate(history):
        if step == "add":
            items.append(new_item(number, *details))
            office.apply(items[-1])
        elif step == "flip" and details[1] in (record := items[details[0] % len(items)]):
            record[details[1]] = not record[details[1]]
            office.apply(record)
        elif step == "status":
            office.apply(edit("case", "permit", status=details[0]))
        elif step == "send":
            if details[0]:
                office.smtp.script("rcpt", "451 4.3.0 Later", times=1)
            check(office, visitor, items)
    check(office, visitor, items)


def test_a_clients_template_is_offered_nothing_internal():
    for kind in rules.TABLE.keys() - {rules.UPDATED}:
        assert mail_content.variables(kind, Side.CLIENT).keys().isdisjoint({"due", "staff", "by", "client"})
