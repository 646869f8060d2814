"""The wording that Postbook ships. templates/mail/LANGUAGE holds a NAME.md for each mail, and a gettext catalogue."""

import re
from functools import cache
from gettext import GNUTranslations
from io import BytesIO

from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po

from webapp.paths import TEMPLATES

LANGUAGES = {"en": "English", "de": "Deutsch", "fr": "Français", "es": "Español"}


def base_language(language: str) -> str:
    """`de` for `de-AT`."""
    return re.split("[-_]", language)[0].lower()


def translations(language: str) -> GNUTranslations:
    """A language that Postbook does not ship gets the English phrases."""
    language = base_language(language)
    return _catalogue(language if language in LANGUAGES else "en")


def default_source(name: str, language: str) -> tuple[str, str] | None:
    """The subject and body of KIND or KIND.AUDIENCE. The caller chooses what to fall back to."""
    language = base_language(language)
    return _sources(language).get(name) if language in LANGUAGES else None


@cache
def _sources(language: str) -> dict[str, tuple[str, str]]:
    sources = {}
    for path in (TEMPLATES / "mail" / language).glob("*.md"):
        subject, _, body = path.read_text(encoding="utf-8").partition("\n\n")
        sources[path.stem] = subject.removeprefix("Subject: "), body
    return sources


@cache
def _catalogue(language: str) -> GNUTranslations:
    """It is compiled in memory, so that neither a checkout nor a wheel needs a build step for it."""
    compiled = BytesIO()
    with (TEMPLATES / "mail" / language / "messages.po").open("rb") as source:
        write_mo(compiled, read_po(source))
    compiled.seek(0)
    return GNUTranslations(compiled)
