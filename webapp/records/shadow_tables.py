"""For SQLite: private copies of the tables that a long change writes, so that it needs the one writer only at its end.

SQLite looks for a name among a connection's temporary tables first. So a temporary copy of a table takes the reads and
writes of the usual code, and writing to it locks nothing. Each table is copied just before the first write to it.
"""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, CursorResult, Table

from webapp.cases.models import Digest
from webapp.db import Base
from webapp.db.bulk import as_parameter
from webapp.outbox.actions import BY_HAND
from webapp.outbox.models import Notification, Status
from webapp.records.conflicts import Conflict, MailMoved

_MAIL = Notification.__tablename__
# There may be millions of notifications. A change reads these, and of the rest only what it asks for by topic.
_MAIL_ALWAYS_READ = (
    "next_attempt_at IS NOT NULL",
    f"status = '{Status.PROCESSING}'",
    f"cause = '{BY_HAND}'",  # The forecast leaves these reminders out.
    f"id IN (SELECT notification_id FROM main.{Digest.__tablename__})",
)
# A copy is quicker to fill without the indexes that serve only pages and workers. A change seeks rows by these columns.
_SOUGHT = ("_id", "email", "recipient", "topic")
_CACHE_KB = 16_000


class ShadowTables:
    def __init__(self, connection: Connection, spare_ids: int) -> None:
        """New rows are named by their ids in mail, so they keep them. `spare_ids` are left for what others add."""
        self._connection, self._spare_ids = connection, spare_ids
        self._last_spare: dict[Table, int] = {}  # For each table that is copied. Rows with higher ids are new.
        self._topics: set[str] = set()
        connection.detach()  # It is closed afterwards, so no other work ever meets the copies.
        self._run(f"PRAGMA temp.cache_size = -{_CACHE_KB}")
        self._run("PRAGMA temp.secure_delete = OFF")  # The file has no name, and goes with the connection.
        self._run("BEGIN")  # From its first read, it sees the database as it was at that moment.

    def before_writing(self, name: str) -> None:
        if (table := Base.metadata.tables[name]) in self._last_spare:
            return
        self._last_spare[table] = self._last_id(table) + self._spare_ids
        self._create(table)
        for condition in _MAIL_ALWAYS_READ if name == _MAIL else ("TRUE",):
            self._copy(table, condition)
        if name == _MAIL:
            self.include_mail_about(())
            self._keep_hashes_unique()

    def include_mail_about(self, topics: Iterable[str]) -> None:
        self._topics.update(topics)
        if self._topics and (table := Base.metadata.tables[_MAIL]) in self._last_spare:
            self._copy(table, "topic IN (SELECT value FROM json_each(?))", as_parameter(list(self._topics)))
            self._topics.clear()

    def set_aside(self) -> None:
        """From now on the names mean the real tables again, as they are now."""
        for table in self._last_spare:
            self._run(f"ALTER TABLE temp.{table} RENAME TO shadow_{table}")
        self._run("COMMIT")
        self._run("PRAGMA shrink_memory")
        self._run("PRAGMA temp.cache_size = -2000")
        self._run(f"PRAGMA main.cache_size = -{2 * _CACHE_KB}")

    def write(self) -> None:
        """Make the same changes in the real tables. Raises Conflict if one of their rows or ids is no longer free."""
        tables = [table for table in Base.metadata.sorted_tables if table in self._last_spare]
        if any("id" in table.c and self._last_id(table) > self._last_spare[table] for table in tables):
            raise Conflict
        if overtaken := [table.name for table in tables if self._is_overtaken(table)]:
            raise MailMoved if overtaken == [_MAIL] else Conflict
        for table in tables:
            key, names, others = _key(table), _names(table), _names(table, but="id")
            copy, touched = f"temp.shadow_{table} AS copy", f"rowid IN (SELECT rowid FROM temp.before_{table})"
            its_copy = f"{copy} WHERE copy.rowid = {table}.rowid"
            self._run(f"DELETE FROM main.{table} WHERE {touched} AND NOT EXISTS (SELECT 1 FROM {its_copy})")
            self._run(f"UPDATE main.{table} SET ({others}) = (SELECT {others} FROM {its_copy}) WHERE {touched}")
            new = f"SELECT {names} FROM {copy} WHERE {key} > ? ORDER BY {key}"
            self._run(f"INSERT INTO main.{table} ({names}) {new}", self._last_spare[table])

    def _create(self, table: Table) -> None:
        """The real table checks the constraints in the end. A second table keeps each changed row as it first was."""
        key, last_spare = _key(table), self._last_spare[table]
        described = self._run(f"PRAGMA main.table_info({table})").all()
        columns = ", ".join(f'"{c.name}" {c.type} DEFAULT {c.dflt_value or "NULL"}' for c in described if c.name != key)
        self._run(f"CREATE TEMP TABLE {table} ({key} INTEGER PRIMARY KEY AUTOINCREMENT, {columns})")
        self._run(f"CREATE TEMP TABLE before_{table} ({key} INTEGER PRIMARY KEY, {columns})")
        self._run("INSERT INTO temp.sqlite_sequence VALUES (?, ?)", table.name, last_spare)
        for action in ("UPDATE", "DELETE"):
            self._run(
                f"CREATE TEMP TRIGGER {table}_{action} BEFORE {action} ON temp.{table} WHEN old.{key} <= {last_spare} "
                f"BEGIN INSERT OR IGNORE INTO before_{table} SELECT * FROM {table} WHERE {key} = old.{key}; END"
            )
        for index in self._run(f"PRAGMA main.index_list({table})").all():
            indexed = [column.name for column in self._run(f"PRAGMA main.index_info({index.name})")]
            if index.unique or indexed[0].endswith(_SOUGHT):
                kind, listed = "UNIQUE INDEX" if index.unique else "INDEX", '", "'.join(indexed)
                used = f'WHERE "{indexed[0]}" IS NOT NULL' if index.partial else ""
                self._run(f'CREATE {kind} temp.shadow_{index.name} ON {table} ("{listed}") {used}')

    def _copy(self, table: Table, condition: str, *parameters: object) -> None:
        names = _names(table, but="id")
        rows = f"SELECT rowid, {names} FROM main.{table} WHERE {condition}"
        self._run(f"INSERT OR IGNORE INTO temp.{table} ({_key(table)}, {names}) {rows}", *parameters)

    def _keep_hashes_unique(self) -> None:
        """Mail that was not copied must still stop the same mail from being stored again."""
        twin = f"SELECT 1 FROM main.{_MAIL} AS twin WHERE twin.dedup_key = new.dedup_key AND twin.id != new.id"
        freed = f"SELECT 1 FROM before_{_MAIL} WHERE id = twin.id"
        self._run(
            f"CREATE TEMP TRIGGER {_MAIL}_twins BEFORE INSERT ON temp.{_MAIL} "
            f"WHEN EXISTS ({twin} AND NOT EXISTS ({freed})) BEGIN SELECT RAISE(IGNORE); END"
        )

    def _is_overtaken(self, table: Table) -> bool:
        names = _names(table)
        present = f"SELECT {names} FROM main.{table} WHERE rowid IN (SELECT rowid FROM temp.before_{table})"
        return bool(self._run(f"SELECT EXISTS (SELECT {names} FROM temp.before_{table} EXCEPT {present})").scalar())

    def _last_id(self, table: Table) -> int:
        ever = self._run("SELECT seq FROM main.sqlite_sequence WHERE name = ?", table.name).scalar()
        return max(ever or 0, self._run(f"SELECT max(rowid) FROM main.{table}").scalar() or 0)

    def _run(self, statement: str, *parameters: object) -> CursorResult[Any]:
        return self._connection.exec_driver_sql(statement, parameters)


def _key(table: Table) -> str:
    """The copy's column for the real row's rowid."""
    return "id" if "id" in table.c else "row_id"


def _names(table: Table, but: str = "") -> str:
    return ", ".join(f'"{column.name}"' for column in table.c if column.name != but)
