import pytest


@pytest.fixture
def fresh(tmp_path):
    """The environment of a new install."""
    return {"POSTBOOK_HOME": str(tmp_path / "home"), "MAIL_FROM": "postbook@example.org"}
