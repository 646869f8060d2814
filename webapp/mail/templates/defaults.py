"""The mail that Postbook ships, in templates/mail/LANGUAGE/NAME.md."""

import re
from functools import cache

from webapp.paths import TEMPLATES

LANGUAGES = {"en": "English", "de": "Deutsch", "fr": "Français", "es": "Español"}
_PREFERENCES_LABELS = {
    "en": "Unsubscribe or change your preferences",
    "de": "Abbestellen oder Einstellungen ändern",
    "fr": "Se désabonner ou modifier vos préférences",
    "es": "Darse de baja o cambiar sus preferencias",
}


def base_language(language: str) -> str:
    """`de` for `de-AT`."""
    return re.split("[-_]", language)[0].lower()


def preferences_label(language: str) -> str:
    return _PREFERENCES_LABELS.get(base_language(language), _PREFERENCES_LABELS["en"])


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
