from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from webapp.mail.dates import format_day, format_when

START = datetime(2027, 5, 3, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("hours", "all_day", "expected"),
    [
        (0, False, ", 14:00 (Europe/Berlin)"),
        (2, False, ", 14:00–16:00 (Europe/Berlin)"),
        (10, False, ", 14:00–00:00 (Europe/Berlin)"),
        (24, False, ", 14:00 – Tuesday, 4 May 2027, 14:00 (Europe/Berlin)"),
        (2, True, ""),
        (24, True, " – Tuesday, 4 May 2027"),
    ],
)
def test_spans(hours, all_day, expected):
    when = format_when(START, "Europe/Berlin", "en", all_day=all_day, end=START + timedelta(hours=hours))
    assert when == "Monday, 3 May 2027" + expected


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("de", "Montag, 3. Mai 2027"),
        ("fr-XX", "lundi 3 mai 2027"),
        ("pt-BR", "segunda-feira, 3 de maio de 2027"),
        ("ru", "понедельник, 3 мая 2027 г."),
        *((other, "Monday, 3 May 2027") for other in ("en-US", "zz", "", "../x")),
    ],
)
def test_languages(language, expected):
    assert format_day(date(2027, 5, 3), language) == expected


def test_the_repeated_hour_is_two_moments():
    first = datetime(2027, 10, 31, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"))
    assert format_when(first, "UTC", "en").endswith("00:30 (UTC)")
    assert format_when(first.replace(fold=1), "UTC", "en").endswith("01:30 (UTC)")
