"""A folder that a camera drops files into. Each is judged once it is whole, and none is written to."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from fedinspect.client.line.sources.files import Arrival
from fedinspect.client.line.sources.lookout import Lookout, stamp_of
from fedinspect.client.line.sources.rows import among_judged, checksums_of
from fedinspect.client.line.sources.seen import Progress, SeenFiles, Stamp
from fedinspect.client.line.station import MAX_INPUT_BYTES, Part, Station, UnavailableError
from fedinspect.client.line.stations import Line
from fedinspect.errors import UserError
from fedinspect.progress import log

SETTLE = 0.5
PATIENCE = 20
"""In times `settle`: how long an unchanging file may look half-written before it is taken as it is."""
_PROVISIONAL = re.compile(r"te?mp|partial|incomplete|~", re.IGNORECASE)
"""A name that a writer may be about to change."""


@dataclass(frozen=True)
class _Newcomer:
    stamp: Stamp | None
    since: float
    sha256: str = ""
    fault: str = ""
    """Why it cannot be read."""


class HotFolder:
    """The source may also be one file, such as a video or a log that grows."""

    def __init__(self, line: Line, station: Station) -> None:
        source = Path(station.settings.source or "")
        if line.home.folder.resolve().is_relative_to(source.resolve()):
            raise UserError(f"The source {source} holds the line's own state. Choose another --home.")
        self._line, self._station, self._seen = line, station, SeenFiles(line.home, station.name)
        self._settle = station.settings.settle or SETTLE
        self._pace = min(0.2, self._settle / 2)
        self._newcomers: dict[str, _Newcomer] = {}
        self._lookout = Lookout(line, station, self._seen, self._pace)
        line.repeat(self._take_a_file, 0)
        line.repeat(self._mind_the_newcomers, self._pace)

    def close(self) -> None:
        self._lookout.close()

    def _mind_the_newcomers(self) -> None:
        """Touches no file, so that a share that hangs still raises its alarm."""
        newcomers, long_ago = self._newcomers.copy(), time.monotonic() - PATIENCE * self._settle
        self._lookout.put((one.stamp or (0, 0), name) for name, one in newcomers.items())
        faults = (one.fault for one in newcomers.values() if one.fault and one.since < long_ago)
        self._line.alarms.set(self._station.name, "source", self._lookout.trouble or next(faults, None))

    def _take_a_file(self) -> None:
        if not (name := self._lookout.next_file(0.2)):
            return
        try:
            if waiting := self._consider(name, stamp_of(name)):
                self._newcomers[name] = waiting
                return
        except FileNotFoundError:
            pass
        except Exception as error:  # Windows locks a file while it writes; and no file may hold up the others
            before = self._newcomers.get(name)
            if not (before and before.fault):
                if not isinstance(error, OSError):
                    log.exception("A file failed at %s.", self._station.name)
                cause = error.strerror if isinstance(error, OSError) else repr(error)
                self._newcomers[name] = _Newcomer(
                    None, time.monotonic(), fault=f"{name!r} cannot be read: {cause}."
                )
            return
        self._newcomers.pop(name, None)

    def _consider(self, name: str, stamp: Stamp) -> _Newcomer | None:
        """Judge the file if it is whole, or return it to be looked at again.

        Shares report sizes and times late, so the content must be the same at two looks too.
        """
        waiting, now = self._newcomers.get(name), time.monotonic()
        if waiting and waiting.stamp == stamp and now - waiting.since < self._settle:
            return waiting
        before = self._seen.progress(name)
        if before and before.stamp == str(stamp):
            self._seen.finished[name] = before.stamp
            return None
        arrival = Arrival.read(Path(name))
        if arrival.is_log and arrival.size > MAX_INPUT_BYTES:
            raise OSError(0, f"it is over {MAX_INPUT_BYTES >> 20} MB; move it away, and start a new one")
        if moved := self._seen.before_its_move(stamp, arrival) or (
            None if before else self._rotated(arrival)
        ):
            before = moved  # at once: a new file may take its old name
        elif not self._proves_itself_whole(stamp, arrival, before):
            newcomer, rows = _Newcomer(stamp, now, arrival.sha256), arrival.whole_rows()
            if not (waiting and waiting.stamp):
                return newcomer
            if rows.is_log_grown_from(waiting.stamp[1], waiting.sha256) and rows.looks_whole():
                if not self._is_being_saved_again(rows, before):
                    self._judge(name, (stamp[0], rows.size), rows, before)  # it may never rest
                return newcomer
            if (waiting.stamp, waiting.sha256) != (stamp, arrival.sha256):
                return newcomer
            if now - waiting.since <= PATIENCE * self._settle and not arrival.looks_whole():
                return waiting
        self._judge(name, stamp, arrival, before)
        return None

    def _is_being_saved_again(self, rows: Arrival, before: Progress | None) -> bool:
        """Judged now, it would seem to have lost its other rows, and those would come as new ones."""
        if not before or rows.continues(before.size, before.sha256):
            return False
        judged = self._seen.judged_rows(before)
        return judged is not None and checksums_of(rows.table)[-1] in judged

    def _rotated(self, arrival: Arrival) -> Progress | None:
        """Return the log that this one was, if it got its last rows and a new name between two looks."""
        for name in self._lookout.lively if arrival.is_log else ():
            log_file, old = Path(name), self._seen.progress(name)
            grown_from_it = old and old.parts and arrival.is_log_grown_from(old.size, old.sha256)
            if old and grown_from_it and not (log_file.exists() and log_file.stat().st_size >= old.size):
                return old
        return None

    def _proves_itself_whole(self, stamp: Stamp, arrival: Arrival, before: Progress | None) -> bool:
        """A file that is being written over may still have its old size, and its old end.

        One that has grown since its stamp was taken would not be known by it after a move.
        """
        return (
            self._station.settings.settle is None
            and stamp[1] == arrival.size
            and not (before and before.size == arrival.size)
            and not _PROVISIONAL.search(arrival.path.stem)
            and arrival.is_sealed()
        )

    def _judge(self, name: str, stamp: Stamp, arrival: Arrival, before: Progress | None) -> None:
        grown = bool(before and arrival.continues(before.size, before.sha256))
        if arrival.is_table:
            done, parts = self._new_rows(name, arrival, before, grown=grown)
        else:
            done = before.parts if before and grown else 0
            parts = arrival.parts(self._station.settings.every, done)
        finished = None
        for part in parts:
            # What could not be read is no part of the file, and is tried again if the file grows.
            done += not (part.fault and not part.content)
            finished = stamp if arrival.is_one_part else None
            if not self._inspect(part, partial(self._seen.remember, name, arrival, done, finished)):
                return
        if not finished:
            with self._line.plumbing.writing:
                self._seen.remember(name, arrival, done, stamp)
        self._seen.finished[name] = str(stamp)
        if (before or not arrival.is_one_part) and name not in self._lookout.lively:
            self._lookout.lively.append(name)

    def _new_rows(
        self, name: str, arrival: Arrival, before: Progress | None, *, grown: bool
    ) -> tuple[int, Iterator[Part]]:
        """Return how many rows have been judged, and the others."""
        assert self._station.inspector
        judged, none = self._seen.judged_rows(before) if before else None, np.zeros(0, np.uint32)
        try:
            rows = checksums_of(arrival.table)
        except UserError as error:
            judged = none if judged is None else judged
            self._seen.begin_rows(name, arrival, judged, none)
            return len(judged), iter([arrival.unreadable(str(error))])
        if judged is None:  # the first two formats kept only their count
            judged = rows[: before.parts] if before and grown else none
        known = among_judged(rows, judged, grown=grown)
        self._seen.begin_rows(name, arrival, rows[known], rows[~known])
        return int(known.sum()), arrival.rows(self._station.inspector, np.flatnonzero(~known).tolist())

    def _inspect(self, part: Part, along: Callable[[], None]) -> bool:
        """A file can wait for its turn. Tell whether that came before the line stopped."""
        while not self._line.stopping.is_set():
            with suppress(UnavailableError):
                return bool(self._station.inspect(replace(part, arrived=time.monotonic()), along))
            self._line.stopping.wait(0.1)
        return False
