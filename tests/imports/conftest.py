import pytest


@pytest.fixture
def reader(sqlite_database):
    """For tests of reading, where the database makes no difference."""
    with sqlite_database.app.app_context():
        sqlite_database.reset()
        yield
