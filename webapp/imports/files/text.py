"""From bytes to text."""

from webapp.errors import UserError


def as_utf8(data: bytes, encoding: str | None) -> tuple[bytes, str]:
    """The text, which is smallest as UTF-8, and the encoding that it was in."""
    if encoding:
        try:
            return data.decode(encoding).removeprefix("\ufeff").encode(), encoding
        except LookupError:
            raise UserError(f"{encoding!r} is not an encoding; use one such as utf-8 or windows-1250") from None
        except ValueError:
            raise UserError(f"the file is not {encoding} text; choose another encoding") from None
    from bs4 import UnicodeDammit  # Slow to load, and few commands need it.

    # Latin-1 reads any bytes, so the library never goes on to guess by statistics, which misreads short files.
    read = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "latin-1"])
    utf8 = (read.unicode_markup or "").encode()
    # Most files are UTF-8 already, and a large one should not be held twice.
    return data if utf8 == data else utf8, read.original_encoding or "utf-8"
