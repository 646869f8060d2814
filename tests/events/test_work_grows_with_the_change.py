import pytest

from tests.support.records import crowd, event, person, registration
from webapp.db import db


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_renaming_four_times_the_people_is_about_four_times_the_work(office):
    def steps(size):
        names, counted = crowd(size, f"of{size}"), []
        office.apply(event(), *map(person, names), *map(registration, names), notify=False)
        connection = db.session.connection().connection.driver_connection
        connection.set_progress_handler(lambda: counted.append(1), 100)
        office.apply(*(person(name, name="Renamed") for name in names))
        connection.set_progress_handler(None, 0)
        return len(counted)

    few, many = steps(20), steps(80)
    assert 0 < many < 6 * few
    assert {entry["to_name"] for entry in office.history()} == {"Renamed"}
