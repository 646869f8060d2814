"""Counting and sorting as a reader expects."""

import unicodedata

# Letters that Unicode does not split into a plain letter and an accent.
_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"})
_LONGEST_KEY = 200  # PostgreSQL limits the size of an index entry.


def plural(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def sort_key(text: str) -> str:
    """Keys in order of character code put names in alphabetical order, whatever their case and accents."""
    if text.isascii():
        return text.lower()[:_LONGEST_KEY]
    letters = unicodedata.normalize("NFKD", text).casefold().translate(_PLAIN)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))[:_LONGEST_KEY]
