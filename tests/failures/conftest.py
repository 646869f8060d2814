import pytest

from tests.support.processes import deployment
from webapp.jobs import outages

__all__ = ["deployment"]


@pytest.fixture
def told(monkeypatch):
    """Each time that a worker meets an outage, whether or not it logs that."""
    errors, tell = [], outages.tell
    monkeypatch.setattr(outages, "_told_at", {})
    monkeypatch.setattr(outages, "tell", lambda error: errors.append(error) or tell(error))
    return errors
