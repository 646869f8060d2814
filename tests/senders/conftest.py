import pytest

from tests.support.smtp import SmtpServer


@pytest.fixture
def spare(office):
    """The server of a second account, which is named spare."""
    with SmtpServer() as server:
        office.set_env(MAIL_ACCOUNT_SPARE=server.url)
        yield server
