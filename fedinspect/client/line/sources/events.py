"""The system's word that a file has been written. It may fail to come, so nothing relies on it."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

_WRITTEN = events.FileClosedEvent if sys.platform == "linux" else events.FileModifiedEvent
_KINDS: list[type[events.FileSystemEvent]] = [_WRITTEN, events.FileCreatedEvent, events.FileMovedEvent]


class Events(events.FileSystemEventHandler):
    """`tell` gets each file's path within the folder."""

    def __init__(self, folder: Path, tell: Callable[[Path], None]) -> None:
        self._folder, self._real, self._tell = folder, folder, tell
        self._observer: BaseObserver | None = None
        self._identity: tuple[int, int] | None = None

    def follow(self) -> None:
        """Start, or start again if the folder has been replaced or mounted anew."""
        before, self._identity = self._identity, None
        facts = self._folder.stat()
        self._identity = facts.st_dev, facts.st_ino
        if self._identity != before:
            self.close()
            self._real, self._observer = self._folder.resolve(), Observer()
            with suppress(OSError):  # the system limits how much is watched
                self._observer.schedule(self, str(self._real), recursive=True, event_filter=_KINDS)
                self._observer.start()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        with suppress(OSError, ValueError):
            self._tell(Path(os.fsdecode(event.dest_path or event.src_path)).relative_to(self._real))

    def close(self) -> None:
        if self._observer:
            self._observer.stop()
