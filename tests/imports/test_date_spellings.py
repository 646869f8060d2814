import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.imports import attempt, load, refusals, stored
from webapp.events.models import Event
from webapp.imports import dates

DAY = [
    *("2027-05-03", "2027/5/3", "20270503", "03.05.2027", "3.5.27", "3. 5. 2027", "Mo, 03.05.2027", "3-May-27"),
    *("May 3rd, 2027", "Monday, 3 May 2027", "3. Mai 2027", "lundi 3 mai 2027", "3 de mayo de 2027"),
]
TIME = ["14:00", "14:00:00", "2pm", "2:00 PM", "2:00\u202fp. m.", "14.00", "14 Uhr", "um 14:00 Uhr", "à 14h", "14h00"]


@pytest.mark.parametrize("day", DAY)
def test_one_moment_in_many_spellings(day):
    assert str(dates.read(day, None).day) == "2027-05-03"
    for clock in TIME:
        assert tuple(map(str, dates.read(f"{day} {clock}", None))) == ("2027-05-03", "14:00:00"), clock


@pytest.mark.parametrize(
    ("text", "day", "clock"),
    [
        ("mar 2 mar 2027 12:30 am", "2027-03-02", "00:30:00"),
        ("Mar 2, 2027 12 pm", "2027-03-02", "12:00:00"),
        ("1er août 2027", "2027-08-01", "None"),
        ("2027-05-03T14:00:00.000Z", "2027-05-03", "14:00:00+00:00"),
        ("2027-05-03 14:00:00-05:00", "2027-05-03", "14:00:00-05:00"),
        ("2027/05/03 2:00:00 PM GMT+2", "2027-05-03", "14:00:00+02:00"),
    ],
)
def test_edges(text, day, clock):
    assert tuple(map(str, dates.read(text, None))) == (day, clock)


@pytest.mark.parametrize(
    "text",
    ["46510", "3 May", "May 2027", "31.02.2027", "27-05-03", "3.5.2027 09:00-11:00", "3.5.2027 14 pm", "3-5 May 2027"],
)
def test_what_is_not_certain_is_refused(text):
    with pytest.raises(ValueError, match="is not a date or time"):
        dates.read(text, None)


@given(st.dates().filter(lambda day: day.year >= 1000))
def test_a_date_with_slashes_is_right_or_asked_about(day):
    for text, order in ((f"{day:%d/%m/%Y}", "day-first"), (f"{day:%m/%d/%Y}", "month-first")):
        assert dates.read(text, order).day == day
        if day.day > 12 or day.day == day.month:
            assert dates.read(text, None).day == day
        else:
            with pytest.raises(dates.TwoWays):
                dates.read(text, None)


def test_a_date_that_can_be_read_two_ways_is_asked_about(reader):
    text = "title,start\nTalk,03/05/2030"
    outcome = attempt("events", text)
    assert outcome.asks_date_order
    assert str(outcome.problems[0]).startswith("row 2: start: '03/05/2030' can be read two ways")
    assert refusals("events", text + "\nA,13/05/2030\nB,05/13/2030") == [str(outcome.problems[0])]
    load("events", text, date_order="month-first")
    assert stored(Event, "start") == [("2030-03-05",)]


@pytest.mark.parametrize(("other", "start"), [("13/05/2030", "2030-05-03"), ("5/13/2030 2pm", "2030-03-05")])
def test_another_row_settles_it(reader, other, start):
    load("events", f"title,start\nTalk,03/05/2030\nFair,{other}")
    assert stored(Event, "start")[0] == (start,)


def test_dates_and_times_in_columns_of_their_own(reader):
    header = "Subject,Start Date,Start Time,End Date,End Time,All day event\n"
    load("events", header + "Talk,3.5.2030,2 pm,,3:30 pm,\nFair,4.5.2030,00:00,5.5.2030,,yes")
    assert stored(Event, "start", "end") == [
        ("2030-05-03T14:00:00", "2030-05-03T15:30:00"),
        ("2030-05-04", "2030-05-05"),
    ]
    assert refusals("events", header + "Quiz,,2 pm") == ["row 2: Start Date: 14:00 needs a date"]
