"""The line's state, apart from the plant's so that it needs no federation."""

import getpass
import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fedinspect.errors import UserError
from fedinspect.home import Home

_FORMAT_1 = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value)",
    "CREATE TABLE accounts (name TEXT PRIMARY KEY, hash TEXT NOT NULL)",
    """CREATE TABLE stations (
        name TEXT PRIMARY KEY, active INTEGER NOT NULL DEFAULT 1, settings TEXT NOT NULL DEFAULT '{}',
        origin TEXT, offered TEXT, current TEXT, previous TEXT, serving TEXT, candidate TEXT, trial TEXT,
        held TEXT, baseline_from INTEGER NOT NULL DEFAULT 0, baseline TEXT, mount TEXT)""",
    """CREATE TABLE verdicts (
        id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, station TEXT NOT NULL,
        part_id TEXT NOT NULL, via TEXT NOT NULL, input_sha256 TEXT NOT NULL, usecase TEXT, release TEXT,
        threshold REAL, verdict TEXT NOT NULL, score REAL, reason TEXT NOT NULL, lab TEXT, label TEXT,
        file TEXT, bytes INTEGER NOT NULL, findings TEXT NOT NULL, boxes TEXT, parameters TEXT,
        features BLOB, chance REAL)""",
    "CREATE INDEX verdicts_of_station ON verdicts (station)",
    "CREATE INDEX verdicts_of_part ON verdicts (part_id)",
    "CREATE INDEX verdicts_at_lab ON verdicts (station) WHERE lab IS NOT NULL AND label IS NULL",
    "CREATE INDEX verdicts_labelled ON verdicts (station) WHERE label IS NOT NULL",
    "CREATE INDEX verdicts_with_file ON verdicts (id, bytes, file) WHERE file IS NOT NULL",
    """CREATE TABLE labels (
        id INTEGER PRIMARY KEY, verdict INTEGER NOT NULL, time REAL NOT NULL, measured REAL NOT NULL,
        who TEXT NOT NULL, via TEXT NOT NULL, result TEXT NOT NULL, boxes TEXT, note TEXT NOT NULL)""",
    "CREATE INDEX labels_of_verdict ON labels (verdict)",
    """CREATE TABLE events (
        id INTEGER PRIMARY KEY, time REAL NOT NULL, who TEXT NOT NULL, station TEXT NOT NULL,
        what TEXT NOT NULL, detail TEXT NOT NULL)""",
    """CREATE TABLE alarms (
        station TEXT NOT NULL, kind TEXT NOT NULL, since REAL NOT NULL, message TEXT NOT NULL,
        PRIMARY KEY (station, kind))""",
    """CREATE TABLE seen_files (
        station TEXT NOT NULL, name BLOB NOT NULL, stamp TEXT NOT NULL, size INTEGER NOT NULL,
        sha256 TEXT NOT NULL, parts INTEGER NOT NULL, gone_since REAL, PRIMARY KEY (station, name))""",
)
_FORMAT_2 = (
    """CREATE TABLE checks (
        id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, station TEXT NOT NULL, unit TEXT NOT NULL,
        release TEXT NOT NULL, result TEXT NOT NULL)""",
    "CREATE INDEX checks_of_unit ON checks (unit)",
    """CREATE TABLE reports (
        id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, check_id INTEGER NOT NULL, time REAL NOT NULL,
        station TEXT NOT NULL, unit TEXT NOT NULL, who TEXT NOT NULL, verdict TEXT NOT NULL,
        note TEXT NOT NULL, entries TEXT NOT NULL, words TEXT NOT NULL)""",
    "CREATE INDEX reports_of_check ON reports (check_id)",
    "CREATE INDEX reports_by_time ON reports (time)",
    """CREATE TABLE examples (
        id INTEGER PRIMARY KEY AUTOINCREMENT, check_id INTEGER NOT NULL, station TEXT NOT NULL,
        part TEXT NOT NULL, variant TEXT NOT NULL, picture BLOB NOT NULL)""",
)
_FORMAT_3 = (
    "DROP INDEX verdicts_of_part",
    "CREATE INDEX verdicts_of_part ON verdicts (part_id COLLATE NOCASE)",
    "CREATE INDEX verdicts_by_verdict ON verdicts (station, verdict)",
    """CREATE INDEX verdicts_drawn ON verdicts (station)
        WHERE lab = 'random' AND verdict = 'ok' AND label != 'void'""",
    "CREATE INDEX seen_files_by_stamp ON seen_files (stamp, sha256)",
    """CREATE TABLE seen_rows (
        station TEXT NOT NULL, name BLOB NOT NULL, checksums BLOB NOT NULL, PRIMARY KEY (station, name))""",
)

SERVICE = "fedinspect"
"""Stands for who did it, where nobody did."""


def local_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown user"


def acting(name: str | None, account: str | None) -> str:
    """Return who did something, for the history: the name that they gave, and the account that they used."""
    return " via ".join(dict.fromkeys(filter(None, (name and name.strip(), account))))


class LineHome(Home):
    role = "line"
    migrations = (_FORMAT_1, _FORMAT_2, _FORMAT_3)
    backed_up = ("keys", "releases", "labelled", "reports")
    first_command = "fedinspect serve"

    @property
    def keys(self) -> Path:
        return self.folder / "keys"

    def _after_restore(self) -> None:
        """Ids given out since the backup are still about, at the lab and behind the broker."""
        for table in ("verdicts", "checks"):
            self.database.run("DELETE FROM sqlite_sequence WHERE name = ?", table)
            self.database.run("INSERT INTO sqlite_sequence VALUES (?, ?)", table, int(1000 * time.time()))
        self.database.run("UPDATE verdicts SET file = NULL WHERE label IS NULL")  # no backup holds those
        self.record(local_user(), "", "restored a backup")

    def record(self, who: str, station: str, what: str, detail: str = "") -> None:
        """Add to the history that an audit sees."""
        self.database.run(
            "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?)", time.time(), who, station, what, detail
        )

    def record_changes(self, who: str, station: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
        for name, value in new.items():
            if value != old.get(name):
                self.record(who, station, f"set {name}", json.dumps(value, ensure_ascii=False))

    def newest(self, table: str, asked: Mapping[str, object], limit: int) -> list[dict[str, Any]]:
        """Return the last rows that meet each condition, such as `id < ?`. One with no value is left out."""
        asked = {condition: value for condition, value in asked.items() if value}
        query = f"SELECT * FROM {table} WHERE {' AND '.join(asked) or 1} ORDER BY id DESC LIMIT ?"  # noqa: S608
        return self.database.rows(query, *asked.values(), limit)

    def stations(self) -> list[dict[str, Any]]:
        """Return those that the service had when it last ran."""
        return self.database.rows("SELECT * FROM stations WHERE active ORDER BY name")

    def station(self, name: str) -> dict[str, Any]:
        if row := self.database.row("SELECT * FROM stations WHERE active AND name = ?", name):
            return row
        names = ", ".join(row["name"] for row in self.stations())
        raise NotFoundError(f"There is no station '{name}', but: {names or 'none yet'}.")

    def change_station(self, name: str, **columns: object) -> None:
        changes = ", ".join(f"{column} = ?" for column in columns)
        self.database.run(f"UPDATE stations SET {changes} WHERE name = ?", *columns.values(), name)  # noqa: S608


class NotFoundError(UserError):
    """No such station or part."""
