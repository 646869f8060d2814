"""Counting, sorting and comparing text as a reader expects."""

import re
import unicodedata

# Letters that Unicode does not split into a plain letter and an accent.
PLAIN_LETTERS = dict(zip("øłđðħıςæœþß", [*"olddhiσ", "ae", "oe", "th", "ss"], strict=True))
# Apostrophes, the soft hyphen, the accents of Latin, Greek and Cyrillic, and the vowel marks of Hebrew and Arabic.
IGNORED = "['`‘’ʻʼ′\u00ad\u0300-\u036f\u05b0-\u05bc\u064b-\u065f]"
_PLAIN, _IGNORED = str.maketrans(PLAIN_LETTERS), re.compile(IGNORED)
_WORD = re.compile(r"[^\s,、;()]*@[^\s,、;()]*|[^\s,、;()\-‐–—]+")  # A hyphen divides words, but not an address.
_LONGEST_KEY = 200  # PostgreSQL limits the size of an index entry.


def plural(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def sort_key(text: str) -> str:
    """Keys in order of character code put names in alphabetical order, whatever their case and accents."""
    if text.isascii():
        return text.lower()[:_LONGEST_KEY]
    letters = unicodedata.normalize("NFKD", text).casefold().translate(_PLAIN)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))[:_LONGEST_KEY]


def fold(*texts: str | None) -> str:
    """What a search compares: the texts without case, accents or apostrophes, with spaces between them.

    Folded text is stored, so a change here needs a migration that folds it again.
    """
    text = " ".join(filter(None, texts)).replace("´", "")  # This apostrophe would decompose into a space.
    text = _IGNORED.sub("", unicodedata.normalize("NFKD", text)).lower()
    return text if text.isascii() else text.translate(_PLAIN)


def search_words(text: str) -> list[str]:
    """The folded words of a search, without the punctuation between them. Punctuation alone is taken as a word."""
    words = ((word.strip("<>") if "@" in word else word).rstrip(".:!?") for word in _WORD.findall(fold(text)))
    return list(dict.fromkeys(filter(None, words))) or fold(text).split()
