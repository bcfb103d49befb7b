"""A folder that a camera drops files into. It is polled, as shares send no events, and only read."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from fedinspect.client.line.sources.files import Arrival, suffixes_for
from fedinspect.client.line.station import MAX_INPUT_BYTES, Part, Station, UnavailableError
from fedinspect.client.line.stations import Line
from fedinspect.datasets.folders import TABLE_SUFFIXES
from fedinspect.errors import UserError
from fedinspect.shared_models.inspection import Inspector

PATIENCE = 20
"""In times `settle`: how long an unchanging file may look half-written before it is taken as it is."""
_SILENT_SECONDS = 30
_REMEMBER_GONE = 7 * 86_400
"""A file that a share hid for a while must not count as new."""

Stamp = tuple[int, int]
"""The time of the last change in nanoseconds, and the size."""


@dataclass(frozen=True)
class _Newcomer:
    stamp: Stamp
    since: float
    digest: str


def _mount_of(path: Path) -> Path:
    path = path.resolve()
    return next(folder for folder in (path, *path.parents) if folder.is_mount())


def _likeness(name: str, stamp: str) -> tuple[str, str]:
    """What a file keeps when it is moved. A table's rows are the same parts under any name."""
    own = os.path.basename(name)  # noqa: PTH119 - far quicker, for a large folder
    return "" if own.lower().endswith(tuple(TABLE_SUFFIXES)) else own, stamp


class HotFolder:
    """The source may also be one file, such as a video or a log that grows."""

    def __init__(self, line: Line, station: Station) -> None:
        self._line, self._station, self._database = line, station, line.home.database
        self._source = Path(station.settings.source or "")
        if line.home.folder.resolve().is_relative_to(self._source.resolve()):
            raise UserError(f"The source {self._source} holds the line's own state. Choose another --home.")
        known = self._database.rows("SELECT name, stamp FROM seen_files WHERE station = ?", station.name)
        self._handled = {os.fsdecode(row["name"]): row["stamp"] for row in known}
        self._newcomers: dict[str, _Newcomer] = {}
        self._index_likenesses()
        self._heard_at, self._tidied_at = time.monotonic(), 0.0
        line.repeat(self._poll, min(0.2, station.settings.settle / 2), (station.name, "source"))
        line.repeat(self._notice_silence, 5)

    def _index_likenesses(self) -> None:
        self._alike = {_likeness(name, stamp): name for name, stamp in self._handled.items()}

    def _alarm(self, message: str | None) -> None:
        self._line.alarms.set(self._station.name, "source", message)

    def _notice_silence(self) -> None:
        """A share whose server has gone may never answer at all."""
        if time.monotonic() - self._heard_at > _SILENT_SECONDS + self._station.settings.deadline:
            self._alarm(f"{self._source} does not answer. Check the share.")

    def _files_in(self, folder: str, suffixes: tuple[str, ...]) -> Iterator[tuple[str, Stamp]]:
        with os.scandir(folder) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    if entry.name.startswith((".", "~$")):
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        with suppress(PermissionError):  # such as lost+found
                            yield from self._files_in(entry.path, suffixes)
                    elif entry.name.lower().endswith(suffixes) and entry.is_file():
                        yield entry.path, (entry.stat().st_mtime_ns, entry.stat().st_size)

    def _listing(self, inspector: Inspector) -> dict[str, Stamp]:
        if self._source.is_file():
            return {str(self._source): ((facts := self._source.stat()).st_mtime_ns, facts.st_size)}
        files = dict(self._files_in(str(self._source), tuple(suffixes_for(inspector))))
        # A share that is no longer mounted leaves an empty folder behind.
        mount, before = _mount_of(self._source), self._line.home.station(self._station.name)["mount"]
        if (
            before
            and not files
            and mount in Path(before).parents
            and self._source.resolve().is_relative_to(before)
        ):
            raise OSError(0, f"nothing is mounted at {before}")
        if str(mount) != before:
            self._line.home.change_station(self._station.name, mount=str(mount))
        return files

    def _poll(self) -> None:
        self._heard_at = started = time.monotonic()
        if not (inspector := self._station.inspector):
            return
        try:
            files = self._listing(inspector)
        except OSError as error:
            self._alarm(f"{self._source} has vanished or cannot be read: {error.strerror}.")
            return
        rest, trouble = 3 * (time.monotonic() - started), None
        fresh = sorted(
            (stamp, name) for name, stamp in files.items() if self._handled.get(name) != str(stamp)
        )
        self._newcomers = {name: self._newcomers[name] for _, name in fresh if name in self._newcomers}
        for stamp, name in fresh:
            self._heard_at = time.monotonic()
            try:
                self._consider(name, stamp)
            except FileNotFoundError:
                continue
            except OSError as error:  # Windows keeps a file locked while it writes
                waiting = self._newcomers.setdefault(name, _Newcomer(stamp, time.monotonic(), ""))
                if time.monotonic() - waiting.since > PATIENCE * self._station.settings.settle:
                    trouble = f"{name!r} cannot be read: {error.strerror}."
            if self._line.stopping.is_set():
                return
        self._alarm(trouble)
        if time.monotonic() - self._tidied_at > 600:
            self._forget_the_gone(files)
        self._line.stopping.wait(min(rest, 10))  # a large folder must not take a core to watch

    def _consider(self, name: str, stamp: Stamp) -> None:
        """Shares report sizes and times late, so the content must be the same at two looks too."""
        waiting, settle = self._newcomers.get(name), self._station.settings.settle
        if waiting and waiting.stamp == stamp and time.monotonic() - waiting.since < settle:
            return
        arrival = Arrival.read(Path(name))
        if arrival.is_log and arrival.size > MAX_INPUT_BYTES:
            raise OSError(0, f"it is over {MAX_INPUT_BYTES >> 20} MB; move it away, and start a new one")
        digest, rows = arrival.digest(), arrival.whole_rows() if arrival.is_log else arrival
        called = self._alike.get(_likeness(name, str(stamp)), name)
        if called != name and self._done(called, arrival):
            self._handle(name, stamp, arrival, digest, called)  # at once: a new file may take its old name
        elif waiting and rows.is_log_grown_from(waiting.stamp[1], waiting.digest) and rows.looks_whole():
            self._handle(name, (stamp[0], rows.size), rows, rows.digest())  # it may never rest
            self._newcomers[name] = _Newcomer(stamp, time.monotonic(), digest)
        elif not waiting or (waiting.stamp, waiting.digest) != (stamp, digest):
            self._newcomers[name] = _Newcomer(stamp, time.monotonic(), digest)
        elif time.monotonic() - waiting.since > PATIENCE * settle or arrival.looks_whole():
            self._handle(name, stamp, arrival, digest)

    def _done(self, name: str, arrival: Arrival) -> int:
        """Return how many of a file's parts were judged under this name."""
        before = self._database.row(
            "SELECT * FROM seen_files WHERE station = ? AND name = ?", self._station.name, os.fsencode(name)
        )
        if before and arrival.continues(before["size"], before["sha256"]):
            return arrival.still_done(before["size"], before["parts"])
        return 0

    def _handle(self, name: str, stamp: Stamp, arrival: Arrival, digest: str, called: str = "") -> None:
        key, inspector = (self._station.name, os.fsencode(name)), self._station.inspector
        assert inspector

        def remember(parts: int, finished: bool) -> None:
            values = (str(stamp) * finished, arrival.size, digest, parts)
            self._database.run(
                "INSERT OR REPLACE INTO seen_files VALUES (?, ?, ?, ?, ?, ?, NULL)", *key, *values
            )

        done = self._done(called or name, arrival)
        for part in arrival.parts(self._station, inspector, done):
            # What could not be read is no part of the file, and is tried again if the file grows.
            done += not (part.fault and not part.content)
            if not self._inspect(part, partial(remember, done, False)):
                return
        with self._line.plumbing.writing:
            remember(done, True)
        self._handled[name], self._alike[_likeness(name, str(stamp))] = str(stamp), name

    def _inspect(self, part: Part, along: Callable[[], None]) -> bool:
        """A file can wait for its turn. Tell whether that came before the line stopped."""
        while not self._line.stopping.is_set():
            self._heard_at = time.monotonic()
            with suppress(UnavailableError):
                return bool(self._station.inspect(replace(part, arrived=time.monotonic()), along))
            self._line.stopping.wait(0.1)
        return False

    def _forget_the_gone(self, files: dict[str, Stamp]) -> None:
        self._tidied_at, now = time.monotonic(), time.time()
        rows = self._database.rows(
            "SELECT rowid, name, gone_since FROM seen_files WHERE station = ?", self._station.name
        )
        for row in rows:
            name, since = os.fsdecode(row["name"]), row["gone_since"]
            if (name in files) == (since is not None):
                gone_since = None if name in files else now
                self._database.run(
                    "UPDATE seen_files SET gone_since = ? WHERE rowid = ?", gone_since, row["rowid"]
                )
            elif since and now - since > _REMEMBER_GONE:
                self._database.run("DELETE FROM seen_files WHERE rowid = ?", row["rowid"])
                self._handled.pop(name, None)
        self._index_likenesses()
