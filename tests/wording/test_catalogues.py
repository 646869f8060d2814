from functools import cache

import pytest
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po

from tests.support.programs import ROOT
from webapp.mail.templates.defaults import LANGUAGES, translations
from webapp.paths import TEMPLATES


@cache
def phrases_in_use():
    in_pages = extract_from_dir(TEMPLATES, [("**.html", "jinja2")], {"**.html": {"silent": "false"}})
    in_code = extract_from_dir(ROOT / "webapp", [("**.py", "python")])
    return {phrase for _, _, phrase, _, _ in (*in_pages, *in_code)}


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_catalogue_translates_every_phrase_in_use_and_no_other(language):
    with (TEMPLATES / "mail" / language / "messages.po").open("rb") as file:
        messages = [message for message in read_po(file, abort_invalid=True) if message.id]
    assert {message.id for message in messages} == phrases_in_use()
    if language != "en":
        assert [message.id for message in messages if message.fuzzy or not message.string] == []


def test_every_folder_of_wording_is_a_language_on_offer():
    assert {path.name for path in (TEMPLATES / "mail").iterdir() if path.is_dir()} == LANGUAGES.keys()


@pytest.mark.parametrize(("language", "phrase"), [("de-AT", "Ältere"), ("en", "Older"), ("pt", "Older")])
def test_a_region_gets_its_language_and_any_other_language_gets_english(language, phrase):
    assert translations(language).gettext("Older") == phrase
