"""Keeping the bytes of mail that is about to leave."""

from zstandard import ZstdCompressor

from webapp.db.bulk import insert_many
from webapp.outbox.compose import Composed
from webapp.outbox.kinds import NotificationRow
from webapp.outbox.models import StoredMessage

_BYTES_AT_ONCE = 2**21  # Writing makes several copies of them.


class Store:
    """Writes into the caller's transaction, the last of them at `flush`."""

    def __init__(self) -> None:
        self._built: list[tuple[NotificationRow, Composed]] = []
        self._bytes = 0

    def add(self, mail: NotificationRow, composed: Composed) -> None:
        self._built.append((mail, composed))
        self._bytes += len(composed.stored)
        if self._bytes > _BYTES_AT_ONCE:
            self.flush()

    def flush(self) -> None:
        if self._built:
            built, self._built, self._bytes = self._built, [], 0
            frames = _compressed([composed.stored for _, composed in built])
            rows = [_row(mail, composed, frame) for (mail, composed), frame in zip(built, frames, strict=True)]
            insert_many(StoredMessage, rows, blob="compressed")


def _compressed(messages: list[bytes]) -> list[bytes]:
    # In one call, since each call hands the interpreter to another thread and then waits to get it back.
    frames = ZstdCompressor(level=1, write_checksum=True).multi_compress_to_buffer([*messages], threads=0)
    return [frames[place].tobytes() for place in range(len(messages))]


def _row(mail: NotificationRow, composed: Composed, compressed: bytes) -> dict[str, object]:
    return {
        "notification_id": mail.id,
        "claim": mail.claim,
        "compressed": compressed,
        "blanked": composed.stored != composed.wire,
        "template": composed.template,
    }
