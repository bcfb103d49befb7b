"""Finds a source's new and changed files, at a cost that stays small however many it holds.

Three ways, of which the last alone is sure: the system's events, which are instant, but do not come from
a share; a glance at the folders that have changed; and a sweep over every file.
"""

import heapq
import os
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fedinspect.client.line.sources.events import Events
from fedinspect.client.line.sources.files import suffixes_for
from fedinspect.client.line.sources.seen import SeenFiles, Stamp
from fedinspect.client.line.station import Station
from fedinspect.client.line.stations import Line
from fedinspect.datasets.folders import HIDDEN

_SILENT_SECONDS = 30
_TIDY_SECONDS = 600
_COARSEST_CLOCK = 2
"""Seconds within which a folder may change again and keep its time."""
_GLANCE_REST, _SWEEP_REST = 10, 50
"""In times what the last one took."""


@dataclass(frozen=True)
class _Folder:
    changed: int
    noticed: float
    listed: float
    subfolders: list[str]


def stamp_of(name: str) -> Stamp:
    facts = os.stat(name)  # noqa: PTH116 - far quicker, for a large folder
    return facts.st_mtime_ns, facts.st_size


def _mount_of(path: Path) -> Path:
    path = path.resolve()
    return next((folder for folder in (path, *path.parents) if os.path.ismount(folder)), Path(path.anchor))


class Lookout:
    def __init__(self, line: Line, station: Station, seen: SeenFiles, pace: float) -> None:
        self._line, self._station, self._seen = line, station, seen
        self._source = Path(station.settings.source or "")
        self._queue: list[tuple[Stamp, str]] = []
        self._queued, self._news = set[str](), threading.Condition()
        self._folders: dict[str, _Folder] = {}
        self._suffixes: tuple[str, ...] = ()
        self._events = Events(self._source, self._hear_of)
        self._heard_at, self._tidied_at = time.monotonic(), -float("inf")
        self._vanished: str | None = None
        self._in_sight = False
        self.lively = deque[str](maxlen=16)
        """Files that may well change again, such as a log. Each glance takes them in."""
        line.repeat(self._glance, pace)
        line.repeat(self._sweep, 5 * pace)

    def close(self) -> None:
        self._events.close()

    @property
    def trouble(self) -> str | None:
        """A share whose server has gone may never answer at all."""
        if time.monotonic() - self._heard_at > _SILENT_SECONDS:
            return f"{self._source} does not answer. Check the share."
        return self._vanished

    def next_file(self, patience: float) -> str | None:
        """Return the oldest that is not as it was when it was judged."""
        with self._news:
            if not self._news.wait_for(lambda: self._queue, patience):
                return None
            self._queued.remove(name := heapq.heappop(self._queue)[1])
            return name

    def check(self, names: Iterable[str]) -> None:
        fresh = []
        for name in names:
            if name not in self._queued:
                try:
                    stamp = stamp_of(name)
                except FileNotFoundError:
                    continue
                except OSError:  # reading it will say why
                    stamp = (0, 0)
                self._heard_at = time.monotonic()
                if str(stamp) != self._seen.finished.get(name):
                    fresh.append((stamp, name))
        self.put(fresh)

    def put(self, files: Iterable[tuple[Stamp, str]]) -> None:
        with self._news:
            for stamp, name in files:
                if name not in self._queued:
                    self._queued.add(name)
                    heapq.heappush(self._queue, (stamp, name))
            self._news.notify()

    def _hear_of(self, file: Path) -> None:
        visible = not any(part.startswith(HIDDEN) for part in file.parts)
        if visible and file.name.lower().endswith(self._suffixes) and (path := self._source / file).is_file():
            self.check([str(path)])

    def _list(self, folder: str) -> tuple[list[str], list[str]]:
        """Return the files and the folders in it."""
        files, folders = [], []
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    self._heard_at = time.monotonic()
                    if entry.name.startswith(HIDDEN):
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                    elif entry.name.lower().endswith(self._suffixes) and entry.is_file():
                        files.append(entry.path)
        except (FileNotFoundError, PermissionError):  # such as lost+found
            if folder == str(self._source):
                raise
        return files, folders

    def _all_files(self) -> Iterator[str]:
        waiting = [str(self._source)]
        while waiting:
            files, folders = self._list(waiting.pop())
            yield from files
            waiting += folders

    def _new_files(self) -> Iterator[str]:
        """Lists only the folders that have changed."""
        before, self._folders, waiting = self._folders, {}, [str(self._source)]
        while waiting:
            path, self._heard_at = waiting.pop(), (now := time.monotonic())
            try:
                changed, folder = stamp_of(path)[0], before.get(path)
            except (FileNotFoundError, PermissionError):
                continue
            noticed = folder.noticed if folder and folder.changed == changed else now
            if not folder or folder.listed < noticed + _COARSEST_CLOCK:
                files, subfolders = self._list(path)
                folder = _Folder(changed, noticed, now, subfolders)
                yield from (name for name in files if name not in self._seen.finished)
            self._folders[path] = folder
            waiting += folder.subfolders

    def _require_mount(self) -> None:
        """A share that is no longer mounted leaves an empty folder behind."""
        mount, before = _mount_of(self._source), self._line.home.station(self._station.name)["mount"]
        if str(mount) == before:
            return
        unmounted = before and mount in Path(before).parents and self._source.resolve().is_relative_to(before)
        if unmounted and not any(self._all_files()):
            raise OSError(0, f"nothing is mounted at {before}")
        self._line.home.change_station(self._station.name, mount=str(mount))

    def _glance(self) -> None:
        self._heard_at = started = time.monotonic()
        if not (inspector := self._station.inspector):
            return
        self._suffixes = tuple(suffixes_for(inspector))
        try:
            if self._source.is_file():
                self.check([str(self._source)])
            else:
                self._events.follow()
                self._require_mount()
                self.check([*self._new_files(), *self.lively.copy()])
                self._in_sight = True
        except OSError as error:
            self._vanished = f"{self._source} has vanished or cannot be read: {error.strerror}."
            self._in_sight, self._folders = False, {}
            return
        self._vanished = None
        self._line.stopping.wait(min(10, _GLANCE_REST * (time.monotonic() - started)))

    def _sweep(self) -> None:
        """Finds what was written over, and what a share's times for its folders hid."""
        started = time.monotonic()
        if not self._in_sight:
            return
        with suppress(OSError):  # the next glance raises the alarm
            self.check(files := list(self._all_files()))
            took = time.monotonic() - started
            if started - self._tidied_at > _TIDY_SECONDS:
                self._tidied_at = started
                self._seen.forget_the_gone(set(files))
            del files
            self._line.stopping.wait(min(120, _SWEEP_REST * took))
