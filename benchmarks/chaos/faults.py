"""The faults. Each strikes as its `with` block begins, and leaves a worker and an account that can send.

It gives how many connections belonged to a process that it stopped, since those may leave mail in doubt.
"""

import itertools
import time
from contextlib import contextmanager

KILL = "kill"
_BLOCKED_SECONDS = 20
_FROZEN_SECONDS = 25  # Longer than a heartbeat may be silent.
FURTHEST_AHEAD = 32


def of_workers(crew, postgres, link, redis):
    skews = itertools.cycle([FURTHEST_AHEAD, -2, 2, -FURTHEST_AHEAD])
    return {
        KILL: _kill,
        "machine lost": _lose_machine,
        "worker frozen": _freeze,
        "database connections silent": _doing(link.silence),
        "clock wrong": _doing(lambda: crew.members[-1].set_clock(next(skews))),
        "account blocked": _doing(lambda: _block(crew)),
        "SMTP connections cut": _doing(*(server.hang_up for server in crew.servers)),
        "Redis emptied": _doing(redis.client.flushall),
        "Redis restarted": _doing(redis.stop, redis.start),
        "PostgreSQL restarted": _doing(lambda: postgres.stop("fast"), postgres.start),
        "PostgreSQL crashed": _doing(lambda: postgres.stop("immediate"), postgres.start),
    }


def of_serve(crew):
    """It is the only worker, so each of these has ended by the time that the wait is measured."""
    [serve], skews = crew.members, itertools.cycle([FURTHEST_AHEAD, 0, 2, 0])
    return {
        KILL: _kill,
        "worker frozen": _doing(serve.freeze, lambda: time.sleep(_FROZEN_SECONDS), serve.thaw),
        "clock wrong": _doing(lambda: serve.set_clock(next(skews))),
        "account blocked": _doing(lambda: _block(crew)),
        "SMTP connections cut": _doing(serve.server.hang_up),
    }


def _doing(*steps):
    @contextmanager
    def fault(_busiest):
        for step in steps:
            step()
        yield 0

    return fault


@contextmanager
def _kill(busiest):
    connections = busiest.kill()
    busiest.start()
    yield connections


def _lose_machine(busiest):
    busiest.change_machine()
    return _kill(busiest)


@contextmanager
def _freeze(busiest):
    """Until the others have taken over. It then comes back with what it still holds."""
    yield busiest.freeze()
    busiest.thaw()


def _block(crew):
    for server in crew.servers:
        server.script("rcpt", "550 5.4.6 Unusual sending activity")
    time.sleep(_BLOCKED_SECONDS)
    for server in crew.servers:
        server.script_clear()
