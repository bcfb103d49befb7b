"""Which of a source's files have been judged, and how far."""

import os
import time
from collections.abc import Container
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np

from fedinspect.client.line.home import LineHome
from fedinspect.client.line.sources.files import Arrival
from fedinspect.client.line.sources.rows import Checksums

_REMEMBER_GONE = 7 * 86_400
"""A file that a share hid for a while must not count as new."""
_AT_ONCE = 200

Stamp = tuple[int, int]
"""The time of the last change in nanoseconds, and the size."""


@dataclass(frozen=True)
class Progress:
    """A file as it was when its first `parts` were judged. It has a stamp once that is all of them."""

    name: bytes
    stamp: str
    size: int
    sha256: str
    parts: int


class SeenFiles:
    def __init__(self, home: LineHome, station: str) -> None:
        self._database, self._station = home.database, station
        query = "SELECT name, stamp FROM seen_files WHERE station = ? AND stamp != '' AND gone_since IS NULL"
        self.finished = {os.fsdecode(name): stamp for name, stamp in self._database.run(query, station)}
        """The stamps of those that are still there, for listings to be held against."""

    def _where(self, condition: str, *values: object) -> list[Progress]:
        query = f"SELECT name, stamp, size, sha256, parts FROM seen_files WHERE {condition}"  # noqa: S608
        return [Progress(*row) for row in self._database.run(query, self._station, *values)]

    def progress(self, name: str) -> Progress | None:
        return next(iter(self._where("station = ? AND name = ?", os.fsencode(name))), None)

    def before_its_move(self, stamp: Stamp, arrival: Arrival) -> Progress | None:
        """A picture is named by its file, but a table's rows are the same parts under any name."""
        if not self._database.row("SELECT 1 FROM seen_files WHERE stamp = ? LIMIT 1", str(stamp)):
            return None  # without hashing the file, which can then be done while the model runs
        alike = self._where("+station = ? AND sha256 = ? AND stamp = ?", arrival.sha256, str(stamp))
        own = (one for one in alike if PurePath(os.fsdecode(one.name)).name == arrival.path.name)
        return next(iter(alike) if arrival.is_table else own, None)

    def remember(self, name: str, arrival: Arrival, parts: int, finished: Stamp | None = None) -> None:
        self._database.run(
            "INSERT OR REPLACE INTO seen_files VALUES (?, ?, ?, ?, ?, ?, NULL)",
            *(self._station, os.fsencode(name), str(finished or ""), arrival.size, arrival.sha256, parts),
        )

    def judged_rows(self, progress: Progress) -> Checksums | None:
        query = "SELECT checksums FROM seen_rows WHERE station = ? AND name = ?"
        row = self._database.row(query, self._station, progress.name)
        return np.frombuffer(row["checksums"], "<u4")[: progress.parts] if row else None

    def begin_rows(self, name: str, arrival: Arrival, judged: Checksums, to_come: Checksums) -> None:
        """From here on, a count of parts says which rows have been judged."""
        checksums = np.concatenate([judged, to_come], dtype="<u4").tobytes()
        with self._database.transaction():
            self._database.run(
                "INSERT OR REPLACE INTO seen_rows VALUES (?, ?, ?)",
                self._station,
                os.fsencode(name),
                checksums,
            )
            self.remember(name, arrival, len(judged))

    def forget_the_gone(self, present: Container[str]) -> None:
        now, after = time.time(), b""
        query = "SELECT name, gone_since FROM seen_files WHERE station = ? AND name > ? ORDER BY name LIMIT ?"
        while rows := self._database.run(query, self._station, after, _AT_ONCE).fetchall():
            back, gone, expired, after = [], [], [], rows[-1][0]
            for name, since in rows:
                if os.fsdecode(name) in present:
                    back += [name] * (since is not None)
                elif since is None:
                    gone.append(name)
                    self.finished.pop(os.fsdecode(name), None)
                elif now - since > _REMEMBER_GONE:
                    expired.append(name)
            self._change("UPDATE seen_files SET gone_since = NULL", back)
            self._change("UPDATE seen_files SET gone_since = ?", gone, now)
            self._change("DELETE FROM seen_files", expired)
            self._change("DELETE FROM seen_rows", expired)

    def _change(self, statement: str, names: list[bytes], *values: object) -> None:
        if names:
            started, marks = time.monotonic(), ", ".join("?" * len(names))
            self._database.run(
                f"{statement} WHERE station = ? AND name IN ({marks})", *values, self._station, *names
            )
            time.sleep(time.monotonic() - started)  # a verdict that waited gets its turn
