"""Asking PostgreSQL what Postbook's sessions are doing, and ending those that have stalled.

A session is found by its application_name, which PgBouncer passes on to whichever server connection it lends.
"""

from enum import StrEnum
from typing import Any, NamedTuple

NAME = "postbook "
_LONG = " long"
_OURS = "datname = current_database() AND usename = session_user AND pid <> pg_backend_pid()"


class Session(NamedTuple):
    name: str
    pid: int  # Behind PgBouncer it is made up, and matches nothing.

    @property
    def long_name(self) -> str:
        return self.name + _LONG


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
                AND NOT starts_with(holder.application_name, %s)
                AND holder.state_change < now() - make_interval(secs => %s)
            ) THEN 'blocked by idle'
            ELSE 'blocked' END
        FROM pg_stat_activity own WHERE application_name IN (%s, %s) AND NOT starts_with(state, 'idle')"""
    row = cursor.execute(query, [NAME, idle_seconds, session.name, session.long_name]).fetchone()
    return State(row[0]) if row else State.ABSENT


def end(cursor: Any, session: Session) -> None:
    """A server connection that PgBouncer has taken back keeps the name for a while, and is left alone."""
    query = f"""
        SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE {_OURS} AND application_name IN (%s, %s) AND (pid = %s OR xact_start IS NOT NULL)"""
    cursor.execute(query, [session.name, session.long_name, session.pid])


def end_stalled(cursor: Any, idle_seconds: float) -> None:
    """End the transactions of frozen processes that the server's own limit misses, or would end late.

    That limit does not run while a statement is half sent or its result half read. It also starts afresh for each
    thread of a frozen process that was queued for a lock, so this counts from the start of the last statement.
    """
    query = f"""
        SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE {_OURS} AND starts_with(application_name, %(name)s) AND strpos(application_name, %(long)s) = 0
        AND xact_start IS NOT NULL AND wait_event_type = 'Client'
        AND (backend_xid IS NOT NULL OR wait_event = 'ClientRead' AND state = 'active')
        AND query_start < now() - make_interval(secs => %(idle)s)
        AND state_change < now() - make_interval(secs => %(idle)s / 10)"""
    cursor.execute(query, {"name": NAME, "long": _LONG, "idle": float(idle_seconds)})
