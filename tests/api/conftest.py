import pytest

from tests.support.api import Caller


@pytest.fixture
def api(office):
    """A caller whose token has the admin role."""
    return Caller(office)
