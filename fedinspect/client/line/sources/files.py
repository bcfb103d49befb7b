"""The parts in a file: one image, a video's frames, or a table's rows."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Self

from fedinspect.client.line.history.verdicts import PART_HEADINGS
from fedinspect.client.line.station import MAX_INPUT_BYTES, MAX_PART_ID, Part, Station
from fedinspect.datasets.folders import TABLE_SUFFIXES
from fedinspect.datasets.images import (
    IMAGE_SUFFIXES,
    OTHER_PICTURES,
    BrokenImageError,
    Picture,
    decode,
    encode,
)
from fedinspect.datasets.tables.table import Table, read_table
from fedinspect.datasets.video import VIDEO_SUFFIXES, Video
from fedinspect.errors import UserError
from fedinspect.shared_models.inspection import Inspector
from fedinspect.threads import ahead

_LOGS = (".csv", ".tsv")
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
    def _kind(self) -> str:
        suffix = self.path.suffix.lower()
        return "video" if suffix in VIDEO_SUFFIXES else "table" if suffix in TABLE_SUFFIXES else "single"

    @property
    def is_log(self) -> bool:
        return self.path.suffix.lower() in _LOGS

    def digest(self, size: int | None = None) -> str:
        """With `size`, that of the file when it was that long."""
        return hashlib.sha256(memoryview(self.content)[:size]).hexdigest()

    def continues(self, size: int, digest: str) -> bool:
        """Tell whether this is a file met before: the same, or a log or recording that has grown."""
        grown = self.size > size and self._kind != "single"
        return (self.size == size or grown) and self.digest(size) == digest

    def is_log_grown_from(self, size: int, digest: str) -> bool:
        return self.is_log and self.size > size > 0 and self.continues(size, digest)

    def whole_rows(self, size: int | None = None) -> Self:
        """Return a log up to its last line end within `size`. A writer that buffers stops anywhere."""
        end = 1 + max(self.content.rfind(mark, 0, size) for mark in (b"\n", b"\r"))
        return replace(self, size=end, content=self.content[:end])

    def still_done(self, size: int, done: int) -> int:
        """Of the parts judged when the file had this size, a row that has gone on since does not count."""
        if not (self.is_log and 0 < size < self.size) or set(self.content[size - 1 : size + 1]) & set(
            b"\r\n"
        ):
            return done
        try:
            return min(done, len(read_table(self.path, content=self.whole_rows(size).content)))
        except UserError:
            return 0

    def looks_whole(self) -> bool:
        suffix = self.path.suffix.lower()
        try:
            if self._kind == "video":
                return Video(self.path).length > 0
            if self.size > MAX_INPUT_BYTES or suffix in OTHER_PICTURES:
                return True
            if suffix in IMAGE_SUFFIXES:
                return not self.content.endswith(_UNWRITTEN) and bool(decode(self.content, enough=(32, 32)))
            if suffix == ".json":
                return self.content.rstrip().endswith(b"}")
            # A row that is cut off can look like one with a smaller number.
            ends_in_a_row = self.is_log and not self.content.rstrip(b"\0").endswith((b"\n", b"\r"))
            return not ends_in_a_row and bool(read_table(self.path, content=self.content))
        except UserError:
            return False

    def parts(self, station: Station, inspector: Inspector, done: int) -> Iterator[Part]:
        """Yield the parts after the first `done`."""
        if self._kind == "video":
            yield from self._frames(station.settings.every, done)
        elif self._kind == "table" and self.size <= MAX_INPUT_BYTES:
            yield from self._rows(inspector, done)
        elif not done:
            yield Part(self.content, self._part_id(), "folder", self._fault())

    def _fault(self) -> str:
        if self.size > MAX_INPUT_BYTES:
            return f"the file is larger than the limit of {MAX_INPUT_BYTES >> 20} MB"
        is_jpeg, written = self.content.startswith(b"\xff\xd8"), self.content.rstrip(b"\0")
        cut_off = is_jpeg and self.content.endswith(_UNWRITTEN) and not written.endswith(b"\xff\xd9")
        return "the image was never written to its end" * cut_off

    def _part_id(self, ending: str = "") -> str:
        return _printable(self.path.stem[: MAX_PART_ID - len(ending)] + ending)

    def _frames(self, every: float, done: int) -> Iterator[Part]:
        video = Video(self.path)
        step = max(1, round(every * video.rate))
        faults = []

        def frames() -> Iterator[tuple[int, Picture]]:
            try:
                yield from islice(enumerate(video.frames()), done * step, None, step)
            except BrokenImageError as error:
                faults.append(Part(b"", self._part_id(), "video", str(error)))

        yield from ahead(
            lambda frame: Part(encode(frame[1].pixels), self._part_id(f"#{frame[0]}"), "video"), frames(), 2
        )
        yield from faults

    def _rows(self, inspector: Inspector, done: int) -> Iterator[Part]:
        try:
            table = read_table(self.path, content=self.content)
            rows = list(inspector.rows_of(table))
        except UserError as error:
            yield Part(b"", self._part_id(), "folder", str(error))
            return
        heading = table.find(*PART_HEADINGS)
        ids = table.texts(heading) if heading else [""] * len(rows)
        cut_off = self._cut_off_line(table)
        for line, name, row in islice(zip(table.lines, ids, rows, strict=True), done, None):
            if line == cut_off:
                yield Part(b"", self._part_id(f"#{line}"), "folder", "the row is not written to its end")
            else:
                yield Part(row, _printable(name[:MAX_PART_ID]) or self._part_id(f"#{line}"), "folder")

    def _cut_off_line(self, table: Table) -> int | None:
        """Its missing cells would be taken for gaps."""
        rest = self.content[self.whole_rows().size :] if self.is_log else b""
        lacks_cells = rest and max(map(rest.count, b"\t;|,")) < len(table.columns) - 1
        return len(self.content.splitlines()) if lacks_cells else None


def _printable(name: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in name)
