"""The mail that cannot all go in time, and what would let it."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from zoneinfo import ZoneInfo

from webapp.delivery.routing import Routing
from webapp.events.messages import MESSAGE
from webapp.events.models import Event
from webapp.forecast.demand import Demand, is_limited, is_reminder, limits
from webapp.forecast.simulation import BATCH, Limit, Load, play
from webapp.outbox.models import Priority
from webapp.settings import Site
from webapp.transports.accounts import DEFAULT
from webapp.words import plural

MOST_ADVISED = 3  # Advice is found by trial, so a list gives it only for the first few.
_STEP_SECONDS = 600  # An advised time is a round one.
_TO_ACT_SECONDS = 1800  # A reminder is dropped if its new time has passed by when someone follows the advice.
_ROUND_NUMBERS = sorted({digits * 10**zeros for digits in range(1, 100) for zeros in range(7)})


def find(site: Site, now: datetime) -> list["Shortfall"]:
    """Soonest first. Of one event's mail of one kind, the last that falls short stands for the rest."""
    if not is_limited(site):
        return []
    plan = _Plan(Routing(site, now))
    short = {
        (load.event_id, load.kind): load
        for load in sorted(plan.loads, key=lambda load: load.due_at)
        # A retry that comes too late is not the limits' doing.
        if plan.outcomes[load].unsent and load.event_id and load.ends_at < math.inf and load.priority != Priority.RETRY
    }
    return [Shortfall(load, plan) for load in sorted(short.values(), key=lambda load: (load.due_at, load.ends_at))]


class _Plan:
    def __init__(self, routing: Routing) -> None:
        demand, self.limits = Demand(routing), limits(routing)
        self.now, self.events = routing.now.timestamp(), demand.events
        self.names_accounts = list(routing.accounts) != [DEFAULT]
        self.loads = [load for load in demand.loads if any(limit.applies_to(load) for limit in self.limits)]
        self.outcomes = play(self.loads, self.limits)


@dataclass
class Shortfall:
    _load: Load
    _plan: _Plan

    @property
    def event(self) -> Event:
        return self._plan.events[self._load.event_id or 0]

    @property
    def shared_with(self) -> set[int | None]:
        """The events whose mail takes from the same limits, this one included. None is any other mail."""
        return {load.event_id for load in self._around(self._load.due_at, self._load.ends_at)}

    def text(self, *, advice: bool = True) -> str:
        load = self._load
        when = "now" if load.due_at <= self._plan.now else f"at {self._time(load.due_at)}"
        rates = " and ".join(map(self._rate, self._limits))
        shared = ", shared with other mail" if load.copies or len(self.shared_with) > 1 else ""
        noun = "reminder" if is_reminder(load) else "message" if load.kind == MESSAGE.name else "mail"
        numbers = f"{plural(load.count, noun)}, {load.count - self._plan.outcomes[load].unsent:,} can go"
        until = " before the next reminder replaces them" if load.replaced_at < load.expires_at else ""
        mend = f"; {self._advice()}" if advice else ""
        return f"Mail due {when} cannot all go in time at {rates}{shared}. {numbers}{until}{mend}."

    def _advice(self) -> str:
        load = self._load
        if (start := self._latest_start()) is None:
            lead = "there is no earlier time that will do, but " if load.due_at > self._plan.now else ""
            return f"{lead}all can go at {' and '.join(map(self._rate, self._limits_needed()))}"
        minutes = round((load.expires_at - start) / 60)
        offset = plural(minutes, "minute") if minutes % 60 else plural(minutes // 60, "hour")
        return f"send them from {self._time(start)}" + (f", {offset} before the start" if is_reminder(load) else "")

    def _time(self, moment: float) -> str:
        there = datetime.fromtimestamp(moment, ZoneInfo(self.event.zone))
        return f"{there:%H:%M %Z} on {there.day} {there:%b %Y}"

    def _rate(self, limit: Limit) -> str:
        if limit.period == BATCH:
            return f"a batch of {limit.most:,} every {plural(round(limit.seconds / 60), 'minute')}"
        by = f" by the account {limit.account}" if self._plan.names_accounts else ""
        return f"{plural(limit.most, 'mail')} a {limit.period}{by}"

    @cached_property
    def _limits(self) -> list[Limit]:
        return [limit for limit in self._plan.limits if limit.applies_to(self._load)]

    @cached_property
    def _span(self) -> float:
        """For how long a mail that has gone still counts."""
        return max(limit.seconds for limit in self._limits)

    def _around(self, start: float, end: float) -> Iterator[Load]:
        """The loads that take from these limits in that time."""
        for load, (unsent, last_sent_at) in self._plan.outcomes.items():
            is_done = (load.ends_at if unsent else last_sent_at) < start - self._span
            if load.due_at < end and not is_done and self._shares_a_limit(load):
                yield load

    def _shares_a_limit(self, load: Load) -> bool:
        return any(limit.applies_to(load) for limit in self._limits)

    def _is_alike(self, load: Load) -> bool:
        return (load.event_id, load.kind, load.priority) == (self._load.event_id, self._load.kind, self._load.priority)

    def _in_play(self, start: float) -> list[Load]:
        """Leaving out the mail that is long gone, or far ahead, keeps a trial quick on a site with many events."""
        alike = [load for load in self._plan.loads if self._is_alike(load)]
        first, last = min(start, *(load.due_at for load in alike)), max(load.ends_at for load in alike)
        # BCC copies wait behind all else, so those of mail that is long gone may still be there.
        return list(self._around(-math.inf if self._load.copies else first - self._span, last + self._span))

    def _latest_start(self) -> float | None:
        """From which all of it goes, and no other mail fares worse. A reminder stays after the one before it."""
        load = self._load
        before = (one.due_at for one in self._plan.loads if self._is_alike(one) and one.replaced_at == load.due_at)
        earliest = max([self._plan.now + _TO_ACT_SECONDS, *before])
        offset = datetime.fromtimestamp(load.due_at, ZoneInfo(self.event.zone)).utcoffset()
        latest = int(load.due_at - 1 - (load.due_at - 1 + (offset.total_seconds() if offset else 0)) % _STEP_SECONDS)
        starts = range(latest, math.floor(earliest), -_STEP_SECONDS)
        # The time that is early enough for this mail may be another event's, so earlier ones are tried too.
        place, stride = bisect_left(starts, True, key=lambda start: self._try_start(start)[0]), 1
        while place < len(starts) and not all(self._try_start(starts[place])):
            place, stride = place + stride, stride * 2
        return starts[place] if place < len(starts) else None

    def _try_start(self, start: float) -> tuple[bool, bool]:
        """Whether all of this load then goes, and whether the rest is well."""
        mine, moved = self._load, {}
        for load in self._in_play(start):
            is_before = self._is_alike(load) and load.replaced_at == mine.due_at
            moved[load] = replace(load, replaced_at=start) if is_before else load
        moved[mine] = replace(mine, due_at=start)
        if (cautious := play(list(moved.values()), self._plan.limits, cautious=True))[moved[mine]].unsent:
            return False, False
        plain = play(list(moved.values()), self._plan.limits)
        return True, not any(
            cautious[new].unsent if self._is_alike(old) else plain[new].unsent > self._plan.outcomes[old].unsent
            for old, new in moved.items()
            if old.ends_at < math.inf
        )

    def _limits_needed(self) -> list[Limit]:
        """Those that must be raised, each to the lowest round number that is enough."""
        loads = self._in_play(self._load.due_at)
        chosen = [one._replace(most=_ROUND_NUMBERS[-1]) if one in self._limits else one for one in self._plan.limits]
        for place, limit in enumerate(self._plan.limits):
            if limit in self._limits:
                chosen[place] = self._lowest(limit, chosen[:place] + chosen[place + 1 :], loads)
        raised = [new for new, old in zip(chosen, self._plan.limits, strict=True) if new.most > old.most]
        return raised or self._limits

    def _lowest(self, limit: Limit, others: Sequence[Limit], loads: Sequence[Load]) -> Limit:
        def is_enough(most: int) -> bool:
            outcomes = play(loads, [limit._replace(most=most), *others], cautious=True)
            return not any(outcomes[load].unsent for load in loads if self._is_alike(load) and load.ends_at < math.inf)

        if is_enough(limit.most):
            return limit
        higher = [most for most in _ROUND_NUMBERS if most > limit.most]
        return limit._replace(most=higher[bisect_left(higher, True, hi=len(higher) - 1, key=is_enough)])
