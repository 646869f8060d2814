import pytest

from tests.support.processes import deployment
from webapp.jobs import queues

__all__ = ["deployment"]


@pytest.fixture
def told(monkeypatch):
    """Each time that a worker meets an outage, whether or not it logs that."""
    errors, log = [], queues.log_outage
    monkeypatch.setattr(queues, "log_outage", lambda error: errors.append(error) or log(error))
    return errors
