"""Playing through how mail will be claimed under limits, in groups and not mail by mail. It knows no database."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from webapp.delivery.limits import IMMEDIATE_WITHIN, kept_for_immediate
from webapp.outbox.due import TIMED
from webapp.outbox.models import Priority

MINUTE, DAY, BATCH = "minute", "day", "batch"
_URGENT_SECONDS = IMMEDIATE_WITHIN.total_seconds()
# Room in a limit is not taken up the instant that it is free: a worker wakes, and the mail takes time to leave.
_DELAY_SECONDS = {MINUTE: 1, DAY: 1800, BATCH: 30}
_LONGEST_STEP_SECONDS = 3600  # A day's limit counts the mail of one step as if all had gone at its end.
_LAST_MAIL_SECONDS = 60  # The last mails need time too.


@dataclass(frozen=True, eq=False)
class Load:
    """Mails that fall due and expire together. Times are Unix times."""

    account: str
    count: int
    due_at: float
    expires_at: float = math.inf
    replaced_at: float = math.inf  # When a later reminder takes their place.
    priority: int = Priority.SCHEDULED
    copies: int = 0  # BCC copies of each.
    event_id: int | None = None
    kind: str = ""

    @property
    def ends_at(self) -> float:
        return min(self.expires_at, self.replaced_at)


class Limit(NamedTuple):
    account: str | None  # None for the batch, which all accounts share.
    period: str
    most: int
    seconds: float
    used: Sequence[tuple[float, int]] = ()  # When, and how many, oldest first.

    def applies_to(self, load: Load) -> bool:
        return self.account == load.account if self.account else bool(load.event_id) and load.priority in TIMED


class Outcome(NamedTuple):
    unsent: int
    last_sent_at: float


class _Window:
    """The mail that a limit counts at one moment."""

    def __init__(self, limit: Limit, *, cautious: bool) -> None:
        self.limit, self.seconds = limit, limit.seconds + cautious * _DELAY_SECONDS[limit.period]
        self.frees = deque((at + self.seconds, number) for at, number in limit.used)
        self.room = limit.most - sum(number for _, number in limit.used)
        self.kept = kept_for_immediate(DAY, limit.most) if limit.period == DAY else 0


@dataclass(order=True)
class _Waiting:
    """What is left of one load. They sort in the order in which mail is claimed."""

    turn: tuple[float, int, float, int]
    load: Load
    ends_at: float
    left: int
    last_sent_at: float = -math.inf


class _Queue:
    """The due loads that the same limits treat alike. Where the first must wait, so must all."""

    def __init__(self, load: Load, windows: Iterable[_Window]) -> None:
        # Immediate mail may use half of the room that is kept.
        share = 2 if load.priority <= Priority.IMMEDIATE else 1
        self.windows = [(one, one.kept // share) for one in windows if one.limit.applies_to(load)]
        self.heap: list[_Waiting] = []

    def first(self, now: float) -> _Waiting | None:
        while self.heap and (not self.heap[0].left or self.heap[0].ends_at <= now):
            heappop(self.heap)
        return self.heap[0] if self.heap else None

    def take(self, number: int, now: float) -> int:
        for window, kept in self.windows:
            while window.frees and window.frees[0][0] <= now:
                window.room += window.frees.popleft()[1]
            number = min(number, window.room - kept)
        for window, _ in self.windows if number > 0 else ():
            window.room -= number
            window.frees.append((now + window.seconds, number))
        return max(0, number)

    def take_ahead(self, number: int, now: float, until: float) -> int:
        """While only a minute's limit holds mail back, each minute is like the last, so many are taken in one step."""
        by_period = {window.limit.period: (window, window.room - kept) for window, kept in self.windows}
        if MINUTE not in by_period or BATCH in by_period or by_period[MINUTE][1]:
            return 0
        minute, (day, room) = by_period[MINUTE][0], by_period.get(DAY, (None, number))
        seconds = min(until - now, _LONGEST_STEP_SECONDS if day else math.inf)
        minutes = int(min(min(number, room) // minute.limit.most, seconds / minute.seconds - 1))
        if minutes < 2:
            return 0
        minute.frees = deque((at + minutes * minute.seconds, some) for at, some in minute.frees)
        if day:
            day.room -= minutes * minute.limit.most
            day.frees.append((now + minutes * minute.seconds + day.seconds, minutes * minute.limit.most))
        return minutes * minute.limit.most

    def next_room_at(self) -> float:
        return max(window.frees[0][0] for window, kept in self.windows if window.room <= kept)


class _Sending:
    def __init__(self, limits: Sequence[Limit], *, cautious: bool) -> None:
        self._windows, self._cautious = [_Window(limit, cautious=cautious) for limit in limits], cautious
        self._queues: dict[tuple[object, ...], _Queue] = {}
        self._copies: dict[str, _Waiting] = {}
        self._numbers = count()

    def add(self, load: Load) -> _Waiting:
        if (key := (load.account, load.priority, load.event_id is None)) not in self._queues:
            self._queues[key] = _Queue(load, self._windows)
        urgent_at = load.due_at + _URGENT_SECONDS if load.priority <= Priority.IMMEDIATE else math.inf
        turn = (min(load.expires_at, urgent_at), load.priority, load.due_at, next(self._numbers))
        spare = min(_LAST_MAIL_SECONDS, (load.ends_at - load.due_at) / 2) if self._cautious else 0
        heappush(self._queues[key].heap, waiting := _Waiting(turn, load, load.ends_at - spare, load.count))
        return waiting

    def send(self, now: float, more_due_at: float) -> float:
        """All that can go now. Gives the time at which more can."""
        next_at, held = more_due_at, dict[_Queue, str]()
        while heads := [
            (one, queue) for queue in self._queues.values() if queue not in held and (one := queue.first(now))
        ]:
            waiting, queue = min(heads)
            sent = queue.take(waiting.left, now)
            if sent < waiting.left and waiting.load.account not in held.values():
                sent += queue.take_ahead(waiting.left - sent - 1, now, min(waiting.ends_at, more_due_at))
            if sent:
                waiting.left, waiting.last_sent_at = waiting.left - sent, now
                self._copy(waiting.load.account, sent * waiting.load.copies, now)
            if waiting.left:
                held[queue] = waiting.load.account
                next_at = min(next_at, queue.next_room_at())
        return next_at

    def _copy(self, account: str, number: int, now: float) -> None:
        """A BCC copy comes into being as its original is accepted. It never expires, so it goes last."""
        if (waiting := self._copies.get(account)) and waiting.left:
            waiting.left += number
        elif number:
            self._copies[account] = self.add(Load(account, number, now, priority=Priority.FAN_OUT))


def play(loads: Sequence[Load], limits: Sequence[Limit], *, cautious: bool = False) -> dict[Load, Outcome]:
    """At the limits' full rate or, if `cautious`, at the slightly lower one that a real worker can keep up."""
    sending, coming = _Sending(limits, cautious=cautious), deque(sorted(loads, key=lambda load: load.due_at))
    now, end = -math.inf, max((load.ends_at for load in loads if load.ends_at < math.inf), default=-math.inf)
    played = []
    while now < end:
        while coming and coming[0].due_at <= now:
            played.append(sending.add(coming.popleft()))
        now = sending.send(now, coming[0].due_at if coming else math.inf)
    played += map(sending.add, coming)
    return {one.load: Outcome(one.left, one.last_sent_at) for one in played}
