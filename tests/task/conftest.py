import pytest

from webapp.jobs import queues


@pytest.fixture(params=[("sqlite", False), ("postgresql", True)], ids=["sqlite-embedded", "postgresql-redis"])
def pairing(request):
    return request.param


@pytest.fixture
def database(request, pairing):
    return request.getfixturevalue(f"{pairing[0]}_database")


@pytest.fixture(autouse=True)
def queue(request, office, pairing):
    """Each test runs as `serve` does with nothing set, and as a deployment does."""
    if pairing[1]:
        office.set_env(REDIS_URL=request.getfixturevalue("redis_server").url)
    else:
        queues.embed(office.app)


@pytest.fixture
def without_redis(office, redis_server):
    office.set_env(REDIS_URL=redis_server.url)
    redis_server.stop()
