"""What needs someone's attention. Each alarm ends by itself when its cause does."""

import sqlite3
import threading
import time
from contextlib import suppress
from typing import Any, Literal

from fedinspect.client.line.home import SERVICE, LineHome
from fedinspect.progress import log
from fedinspect.terminal import one_line

Kind = Literal["release", "source", "storage", "errors", "update", "drift", "mqtt", "upkeep"]
FAULTS: frozenset[Kind] = frozenset({"release", "source", "storage"})
"""While one of these stands, parts are not being inspected as they should."""


class Alarms:
    """Held in memory, since a full disk is one of them; the stored copy is for `line status`."""

    def __init__(self, home: LineHome) -> None:
        self._home, self._lock = home, threading.Lock()
        self._standing: dict[tuple[str, Kind], dict[str, Any]] = {}
        home.database.run("DELETE FROM alarms")

    def set(self, station: str, kind: Kind, message: str | None) -> None:
        """Raise an alarm, or end it with None. One that concerns the whole line has no station's name."""
        if ((station, kind) in self._standing) == bool(message):
            return
        database, now = self._home.database, time.time()
        with self._lock, suppress(sqlite3.OperationalError):
            if message:
                message = one_line(message)
                self._standing[station, kind] = {
                    "station": station,
                    "kind": kind,
                    "since": now,
                    "message": message,
                }
                log.warning("Alarm%s: %s", station and f" at {station}", message)
                database.run("INSERT OR REPLACE INTO alarms VALUES (?, ?, ?, ?)", station, kind, now, message)
            else:
                self._standing.pop((station, kind), None)
                log.info("The %s alarm%s has ended.", kind, station and f" at {station}")
                database.run("DELETE FROM alarms WHERE station = ? AND kind = ?", station, kind)
            self._home.record(SERVICE, station, f"{kind} alarm" + " ended" * (not message), message or "")

    def standing(self) -> list[dict[str, Any]]:
        return list(self._standing.copy().values())
