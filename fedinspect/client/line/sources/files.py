"""The parts in a file: one image, a video's frames, or a table's rows."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, takewhile
from pathlib import Path
from typing import Self

from fedinspect.client.line.history.verdicts import PART_HEADINGS
from fedinspect.client.line.sources.endings import has_unwritten_blocks, is_sealed
from fedinspect.client.line.station import MAX_INPUT_BYTES, MAX_PART_ID, TOO_LARGE, Part
from fedinspect.datasets.folders import TABLE_SUFFIXES
from fedinspect.datasets.images import IMAGE_SUFFIXES, OTHER_PICTURES, BrokenImageError, decode
from fedinspect.datasets.tables.table import Table, read_table
from fedinspect.datasets.video import VIDEO_SUFFIXES, Frame, Video
from fedinspect.errors import UserError
from fedinspect.shared_models.inspection import Inspector
from fedinspect.threads import ahead

_LOGS = (".csv", ".tsv")
_ROWS_AT_ONCE = 1000
_UNWRITTEN = bytes(4096)
"""Copying to a share sets a file's size first, and some decoders take the zeros for pixels."""


def suffixes_for(inspector: Inspector) -> frozenset[str]:
    if inspector.takes == "image":
        return IMAGE_SUFFIXES | OTHER_PICTURES | VIDEO_SUFFIXES
    return frozenset({*TABLE_SUFFIXES, ".json"})


@dataclass(frozen=True)
class Arrival:
    """A file as it was read. Of a video, or of a file over the limit, only the start is held."""

    path: Path
    size: int
    content: bytes

    @classmethod
    def read(cls, path: Path) -> Self:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            whole = size <= MAX_INPUT_BYTES and path.suffix.lower() not in VIDEO_SUFFIXES
            content = file.read(size if whole else 1 << 20)
        return cls(path, len(content) if whole else size, content)

    @property
    def _is_video(self) -> bool:
        return self.path.suffix.lower() in VIDEO_SUFFIXES

    @property
    def is_table(self) -> bool:
        return self.path.suffix.lower() in TABLE_SUFFIXES and self.size <= MAX_INPUT_BYTES

    @property
    def is_log(self) -> bool:
        return self.path.suffix.lower() in _LOGS

    @property
    def is_one_part(self) -> bool:
        return not (self._is_video or self.is_table)

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @cached_property
    def table(self) -> Table:
        return read_table(self.path, content=self.content)

    def continues(self, size: int, sha256: str) -> bool:
        """Tell whether this is a file met before: the same, or one that has only been added to."""
        if size >= self.size:
            return (size, sha256) == (self.size, self.sha256)
        start = self.content[:size]
        return (not self.is_one_part or is_sealed(start)) and hashlib.sha256(start).hexdigest() == sha256

    def is_log_grown_from(self, size: int, sha256: str) -> bool:
        return self.is_log and self.size > size > 0 and self.continues(size, sha256)

    def whole_rows(self) -> Self:
        """Return a log up to its last line end. A writer that buffers stops anywhere."""
        end = 1 + max(map(self.content.rfind, b"\n\r")) if self.is_log else self.size
        return self if end == self.size else replace(self, size=end, content=self.content[:end])

    def is_sealed(self) -> bool:
        return self.is_one_part and self.size == len(self.content) and is_sealed(self.content)

    def looks_whole(self) -> bool:
        suffix = self.path.suffix.lower()
        try:
            if self._is_video:
                return Video(self.path).length > 0
            if self.size > MAX_INPUT_BYTES or suffix in OTHER_PICTURES:
                return True
            if suffix in IMAGE_SUFFIXES:
                unwritten = self.content.endswith(_UNWRITTEN) or has_unwritten_blocks(self.content)
                return not unwritten and bool(decode(self.content, enough=(32, 32)))
            if suffix == ".json":
                return self.content.rstrip().endswith(b"}")
            # A row that is cut off can look like one with a smaller number.
            ends_in_a_row = self.is_log and not self.content.rstrip(b"\0").endswith((b"\n", b"\r"))
            return not ends_in_a_row and bool(self.table)
        except UserError:
            return False

    def parts(self, every: float, done: int) -> Iterator[Part]:
        """Yield a picture, or a video's frames, after the first `done`."""
        if self._is_video:
            yield from self._frames(every, done)
        elif not done:
            yield Part(self.content, self._part_id(), "folder", self._fault(), sha256=lambda: self.sha256)

    def unreadable(self, fault: str) -> Part:
        return Part(b"", self._part_id(), "folder", fault)

    def _fault(self) -> str:
        if self.size > MAX_INPUT_BYTES:
            return TOO_LARGE
        is_jpeg, written = self.content.startswith(b"\xff\xd8"), self.content.rstrip(b"\0")
        cut_off = is_jpeg and self.content.endswith(_UNWRITTEN) and not written.endswith(b"\xff\xd9")
        return "the image was never written to its end" * cut_off

    def _part_id(self, ending: str = "") -> str:
        return _printable(self.path.stem[: MAX_PART_ID - len(ending)] + ending)

    def _frames(self, every: float, done: int) -> Iterator[Part]:
        video = Video(self.path)
        step = max(1, round(every * video.rate))
        faults = []

        def chosen() -> Iterator[Frame]:
            try:
                yield from video.chosen_frames(done * step, step)
            except BrokenImageError as error:
                faults.append(Part(b"", self._part_id(), "video", str(error)))

        # Decoding, encoding and judging each have a thread.
        frames = chosen()
        decoded = takewhile(bool, ahead(lambda _: next(frames, None), count(), 1))
        yield from ahead(
            lambda frame: Part(frame.jpeg(), self._part_id(f"#{frame.number}"), "video"),
            filter(None, decoded),
            1,
        )
        yield from faults

    def rows(self, inspector: Inspector, places: Sequence[int]) -> Iterator[Part]:
        cut_off = self._cut_off_line(self.table)
        for start in range(0, len(places), _ROWS_AT_ONCE):
            table = self.table.part(places[start : start + _ROWS_AT_ONCE])
            try:
                rows, heading = inspector.rows_of(table), table.find(*PART_HEADINGS)
            except UserError as error:
                yield self.unreadable(str(error))
                return
            ids = table.texts(heading) if heading else [""] * len(rows)
            for line, name, row in zip(table.lines, ids, rows, strict=True):
                if line == cut_off:
                    yield Part(b"", self._part_id(f"#{line}"), "folder", "the row is not written to its end")
                else:
                    yield Part(row, _printable(name[:MAX_PART_ID]) or self._part_id(f"#{line}"), "folder")

    def _cut_off_line(self, table: Table) -> int | None:
        """Its missing cells would be taken for gaps."""
        rest = self.content[self.whole_rows().size :]
        lacks_cells = rest and max(map(rest.count, b"\t;|,")) < len(table.columns) - 1
        return len(self.content.splitlines()) if lacks_cells else None


def _printable(name: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in name)
