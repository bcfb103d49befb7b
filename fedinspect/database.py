"""SQLite state that several processes share, brought up to date when it is opened."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from fedinspect.errors import NewerFormatError


class Database:
    """`migrations` only ever grows: entry n holds the statements that lead to format n + 1."""

    def __init__(self, file: Path, migrations: Sequence[Sequence[str]]) -> None:
        self.file = file
        self._thread = threading.local()
        file.touch(mode=0o600)  # its journal inherits the mode
        self._connection.execute("PRAGMA journal_mode = WAL")
        if self._format() > len(migrations):
            raise NewerFormatError(file)
        if self._format() < len(migrations):
            with self.transaction():
                for statements in migrations[self._format() :]:
                    for statement in statements:
                        self.run(statement)
                self.run(f"PRAGMA user_version = {len(migrations)}")

    @property
    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._thread, "connection"):
            self._thread.connection = sqlite3.connect(self.file, timeout=30, isolation_level=None)
            self._thread.connection.row_factory = sqlite3.Row
        connection: sqlite3.Connection = self._thread.connection
        return connection

    def _format(self) -> int:
        return int(self.run("PRAGMA user_version").fetchone()[0])

    def run(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self._connection.execute(statement, values)

    def rows(self, query: str, *values: object) -> list[dict[str, Any]]:
        return [dict(row) for row in self.run(query, *values)]

    def row(self, query: str, *values: object) -> dict[str, Any] | None:
        return next(iter(self.rows(query, *values)), None)

    @contextmanager
    def transaction(self, *, writes: bool = True) -> Iterator[None]:
        """Make a block all or nothing, and blind to what others write meanwhile. Blocks may nest."""
        if self._connection.in_transaction:
            yield
            return
        self.run("BEGIN IMMEDIATE" if writes else "BEGIN")
        with self._connection:
            yield

    def setting(self, name: str) -> Any:
        row = self.row("SELECT value FROM settings WHERE name = ?", name)
        return row["value"] if row else None

    def set(self, **settings: object) -> None:
        with self.transaction():
            for name, value in settings.items():
                self.run("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, value)

    def copy_to(self, file: Path) -> None:
        """Write a consistent copy while others go on writing."""
        with closing(sqlite3.connect(file)) as copy:
            self._connection.backup(copy)

    def close(self) -> None:
        self._connection.close()
        del self._thread.connection
