"""Asking PostgreSQL what Postbook's sessions are doing, and ending those that have stalled.

A session is found by its application_name, which PgBouncer passes on to whichever server connection it lends.
It can also leave that name to a later client that gives none. So a transaction adds an ending to the name with
SET LOCAL, and no transaction is ended that lacks it.
"""

from enum import StrEnum
from typing import Any, NamedTuple

NAME = "postbook "
ORDINARY, LONG = " in a transaction", " in a long transaction"
_OURS = "datname = current_database() AND usename = session_user AND pid <> pg_backend_pid()"


class Session(NamedTuple):
    name: str
    pid: int  # Behind PgBouncer it is made up, and matches nothing.

    @property
    def names_in_transaction(self) -> list[str]:
        return [self.name + ORDINARY, self.name + LONG]


class State(StrEnum):
    WORKING = "working"
    BLOCKED = "blocked"
    BLOCKED_BY_IDLE = "blocked by idle"  # By another program's forgotten transaction, which is not Postbook's to end.
    ABSENT = "absent"  # The server has no statement of this session's.
    UNREACHABLE = "unreachable"  # A new connection had no answer either.
    UNKNOWN = "unknown"  # The server, or PgBouncer, had no connection to spare for the question.


def state_of(cursor: Any, session: Session, idle_seconds: float) -> State:
    query = """
        SELECT CASE
            WHEN wait_event_type IS DISTINCT FROM 'Lock' THEN 'working'
            WHEN EXISTS (
                SELECT FROM pg_stat_activity holder
                WHERE holder.pid = ANY(pg_blocking_pids(own.pid)) AND holder.state = 'idle in transaction'
                AND holder.application_name NOT LIKE %s
                AND holder.state_change < now() - make_interval(secs => %s)
            ) THEN 'blocked by idle'
            ELSE 'blocked' END
        FROM pg_stat_activity own WHERE application_name IN (%s, %s, %s) AND NOT starts_with(state, 'idle')"""
    values = [f"{NAME}% transaction", idle_seconds, session.name, *session.names_in_transaction]
    row = cursor.execute(query, values).fetchone()
    return State(row[0]) if row else State.ABSENT


def end(cursor: Any, session: Session) -> None:
    """The server may never learn that a silent connection was closed, and would keep its place and its locks."""
    query = f"""
        SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE {_OURS} AND (application_name = %s AND pid = %s OR application_name IN (%s, %s))"""
    cursor.execute(query, [session.name, session.pid, *session.names_in_transaction])


def end_stalled(cursor: Any, idle_seconds: float) -> None:
    """End the transactions of frozen processes that the server's own limit misses, or would end late.

    That limit does not run while a statement is half sent or its result half read. It also starts afresh for each
    thread of a frozen process that was queued for a lock, so this counts from the start of the last statement.
    """
    query = f"""
        SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE {_OURS} AND application_name LIKE %(name)s AND wait_event_type = 'Client'
        AND (backend_xid IS NOT NULL OR wait_event = 'ClientRead' AND state = 'active')
        AND query_start < now() - make_interval(secs => %(idle)s)
        AND state_change < now() - make_interval(secs => %(idle)s / 10)"""
    cursor.execute(query, {"name": f"{NAME}%{ORDINARY}", "idle": float(idle_seconds)})
