"""Parcels that wait for a connection. It holds a fraction of a second's worth, so other workers get their share."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from itertools import accumulate

from webapp.outbox.models import Priority
from webapp.outbox.sending.parcels import Parcel

_SECONDS_AHEAD = 0.25
_LARGEST_LOAD = 500
_MOST_BYTES = 3 * 2**20  # Of one load. A logo makes each mail ten times the size.


class Tray:
    def __init__(self, smallest_load: int) -> None:
        self._smallest_load = smallest_load
        self._parcels: deque[Parcel] = deque()
        self._taken: deque[tuple[float, int]] = deque(maxlen=_LARGEST_LOAD)  # When each left, and its size.
        self._low_mark = smallest_load
        self._lock = threading.Lock()
        self._filled = threading.Condition(self._lock)
        self._low = threading.Condition(self._lock)
        self._shut = False

    def __len__(self) -> int:
        return len(self._parcels)

    def wait_for_room(self, seconds: float) -> int:
        """How many parcels to bring next: as many as just left. None at all if the connections are stuck."""
        with self._lock:
            if not self._low.wait_for(lambda: len(self._parcels) <= self._low_mark, seconds):
                return 0
            since = time.monotonic() - _SECONDS_AHEAD
            sizes = (size for at, size in reversed(self._taken) if at > since)
            load = max(self._smallest_load, sum(total <= _MOST_BYTES for total in accumulate(sizes)))
            self._low_mark = load // 2
            return load

    def put(self, parcels: Sequence[Parcel]) -> None:
        with self._lock:
            urgent = any(parcel.mail.priority == Priority.IMMEDIATE for parcel in parcels)
            self._parcels.extend(parcels)
            if urgent:
                self._parcels = deque(sorted(self._parcels, key=lambda parcel: parcel.mail.priority))
            self._filled.notify(len(parcels))

    def put_back(self, parcel: Parcel) -> None:
        with self._lock:
            self._parcels.appendleft(parcel)
            self._filled.notify()

    def take(self) -> Parcel | None:
        with self._lock:
            if not self._parcels:
                return None
            self._taken.append((time.monotonic(), len(self._parcels[0].data)))
            if len(self._parcels) == self._low_mark + 1:
                self._low.notify_all()
            return self._parcels.popleft()

    def take_all(self) -> list[Parcel]:
        with self._lock:
            parcels, self._parcels = list(self._parcels), deque()
            self._low.notify_all()
            return parcels

    def wait_for_mail(self, seconds: float) -> bool:
        with self._lock:
            self._filled.wait_for(lambda: self._parcels or self._shut, seconds)
            return bool(self._parcels)

    def shut(self) -> None:
        """No more will come, so nobody need wait for it."""
        with self._lock:
            self._shut = True
            self._filled.notify_all()
