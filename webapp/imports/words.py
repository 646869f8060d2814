"""Comparing what people type."""

import re
import unicodedata

_NOT_A_WORD = re.compile(r"[\W_]+")
_ACCENT = re.compile("[\u0300-\u036f]")


def unaccented(text: str) -> str:
    """In lower case, too."""
    return (text if text.isascii() else _ACCENT.sub("", unicodedata.normalize("NFKD", text))).casefold()


def folded(text: str) -> str:
    """Without letter case, accents, spaces or punctuation."""
    return _NOT_A_WORD.sub("", unaccented(text)) or text


def listed(words: str) -> list[str]:
    return [folded(word.strip()) for word in words.split(",")]
