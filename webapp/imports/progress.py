"""How far a worker has come. It goes through Redis, as nothing that an import writes shows until it commits."""

from contextlib import suppress

from redis import RedisError

from webapp.jobs import queues

_KEPT_SECONDS = 600


def report(upload_id: int, step: int, done: int, total: int) -> None:
    if queues.is_available():
        with suppress(RedisError):
            queues.redis().set(_key(upload_id, step), f"{done} {total}", ex=_KEPT_SECONDS)


def read(upload_id: int, step: int) -> tuple[int, int] | None:
    """Rows done, of so many."""
    with suppress(RedisError):
        if queues.is_available() and (stored := queues.redis().get(_key(upload_id, step))):
            done, total = stored.split()
            return int(done), int(total)
    return None


def _key(upload_id: int, step: int) -> str:
    return f"postbook:import:{upload_id}:{step}"
