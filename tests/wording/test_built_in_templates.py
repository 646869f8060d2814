import pytest

from tests.support.browser import sqlite_only
from tests.support.wording import saved
from webapp import settings
from webapp.accounts.permissions import COMMAND_LINE
from webapp.editor.template_preview import preview
from webapp.editor.template_samples import sample_values
from webapp.editor.template_slots import slots
from webapp.mail.templates.defaults import LANGUAGES, default_source


@sqlite_only
@pytest.mark.parametrize("language", LANGUAGES)
def test_each_passes_the_checks_with_its_declared_variables_and_has_samples(office, language):
    assert len(slots(language)) >= 28
    for slot in slots(language):
        assert default_source(slot.name, language), slot.key
        values = sample_values(slot, settings.site())
        assert [name for name, meaning in slot.variables.items() if values[name] == meaning] == []
        mail = preview(slot, saved(slot.name, language)[0], settings.site(), COMMAND_LINE).mail
        assert mail.subject
        assert not any(trace in mail.text for trace in ("{{", "{%", "None", "**")), slot.key


@sqlite_only
def test_the_list_leads_to_every_template_and_each_saves_unchanged_without_a_version(admin):
    links = {link["href"] for link in admin.visit("/templates").soup.select(".languages a")}
    assert links == {f"/templates/{slot.key}" for language in LANGUAGES for slot in slots(language)}
    for slot in slots("de"):
        assert "no version was made" in admin.submit(f"/templates/{slot.key}", button="Save").visible_text


@sqlite_only
@pytest.mark.parametrize("path", ["bcc/en", "template.test/en", "notice/xx", "case.due.client/en", "notice/en/1"])
def test_what_does_not_exist_is_not_found(admin, path):
    assert admin.get(f"/templates/{path}").status_code == 404
