import pytest


@pytest.fixture
def admin(sign_in):
    return sign_in(name="Ada", email="ada@example.org")
