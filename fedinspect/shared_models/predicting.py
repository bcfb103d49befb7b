"""Runs releases over image files, videos, tables and folders."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from fedinspect.datasets.drawing import captioned, resized, sheet
from fedinspect.datasets.folders import files_under, with_suffix
from fedinspect.datasets.images import (
    IMAGE_SUFFIXES,
    OTHER_PICTURES,
    BrokenImageError,
    Picture,
    Pixels,
    encode,
    read_picture,
)
from fedinspect.datasets.video import VIDEO_SUFFIXES, Video, VideoFile
from fedinspect.errors import UserError
from fedinspect.files import replacing, require_outside
from fedinspect.progress import progress_bar, tracked
from fedinspect.shared_models.inspection import Inspection, Inspector, open_inspector
from fedinspect.shared_models.release import Release
from fedinspect.shared_models.tasks import parse_usecase
from fedinspect.threads import ahead

_DRAWN_SIDES = (480, 1600)
"""Drawn pictures are scaled into this range, so that captions can be read and files stay small."""


@dataclass(frozen=True, slots=True)
class Prediction:
    input: Path
    frame: int | None
    release: str
    inspection: Inspection
    row: int | None = None
    """In a table, as a spreadsheet numbers it."""

    @property
    def place(self) -> dict[str, int]:
        if self.row is not None:
            return {"row": self.row}
        return {} if self.frame is None else {"frame": self.frame}

    def fields(self) -> dict[str, Any]:
        """Return one line of `predict --json`."""
        answer = self.inspection
        return {
            "input": str(self.input),
            **self.place,
            "verdict": answer.verdict,
            "score": answer.score,
            "reason": answer.reason,
            "release": self.release,
            **answer.findings,
        }


def predict(
    releases: Sequence[Path],
    inputs: Sequence[Path],
    *,
    min_confidence: float | None = None,
    out: Path | None = None,
    renames: Mapping[str, str] | None = None,
) -> Iterator[Prediction]:
    """Yield each release's answer for each image, frame and row, in order.

    With `out`, pictures and videos with the findings drawn in are written there, the releases
    side by side; a table gets the verdicts as further columns.
    """
    if out:
        require_outside(out, inputs)
    if parse_usecase(Release.open(releases[0]).manifest.usecase, releases[0]).noun == "rows":
        yield from _tables([open_inspector(release) for release in releases], inputs, renames or {}, out)
        return
    files = _files(inputs)
    bulk = len(files) > 1 or _is_video(files[0][0])
    run = _Run([open_inspector(release, bulk=bulk) for release in releases], min_confidence, out)
    for are_videos, group in groupby(files, lambda file: _is_video(file[0])):
        if are_videos:
            for path, name in group:
                yield from run.video(path, name)
        else:
            yield from run.images(list(group))


def _tables(
    inspectors: Sequence[Inspector], inputs: Sequence[Path], renames: Mapping[str, str], out: Path | None
) -> Iterator[Prediction]:
    from fedinspect.datasets.tables.table import read_table, write_table  # images need no table library
    from fedinspect.shared_models.process.rows import table_files

    files = [file for source in inputs for file in table_files(source)]
    releases = [inspector.release.name for inspector in inspectors]
    for file, name in _with_own_names([(file, Path(file.name)) for file in files], lambda _: ".marked.csv"):
        table = read_table(file)
        if not len(table):
            raise UserError(f"{file} has headings but no rows.")
        kept: list[tuple[object, ...]] = []
        answers = zip(*(inspector.inspect_table(table, renames) for inspector in inspectors), strict=True)
        for line, found in tracked(zip(table.lines, answers, strict=True), file.name, len(table), "row"):
            for release, one in zip(releases, found, strict=True):
                yield Prediction(file, None, release, one, line)
                if out:
                    kept.append((one.verdict.value, one.score, one.reason))
        if out:
            title = "{} ({})" if len(inspectors) > 1 else "predicted {}"
            added = {
                title.format(field, inspector.release.folder): [
                    row[at] for row in kept[own :: len(inspectors)]
                ]
                for own, inspector in enumerate(inspectors)
                for at, field in enumerate(("verdict", "score", "reason"))
            }
            write_table(out / name, table, added)


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def _files(inputs: Sequence[Path]) -> list[tuple[Path, Path]]:
    """Return each file with a name of its own for the drawn copy."""
    found = []
    for source in inputs:
        if source.is_dir():
            wanted = IMAGE_SUFFIXES | VIDEO_SUFFIXES | OTHER_PICTURES
            inside = with_suffix(files_under(source), wanted)
            if not inside:
                raise UserError(f"{source} holds no images or videos.")
            found += [(file, file.relative_to(source)) for file in inside]
        elif source.exists():
            found.append((source, Path(source.name)))
        else:
            raise UserError(f"{source} does not exist.")
    return _with_own_names(found, lambda file: ".marked.mp4" if _is_video(file) else ".marked.jpg")


def _with_own_names(found: list[tuple[Path, Path]], suffix: Callable[[Path], str]) -> list[tuple[Path, Path]]:
    taken: dict[str, int] = {}
    named = []
    for file, relative in found:
        key = str(relative.with_suffix("")).casefold()
        taken[key] = taken.get(key, 0) + 1
        ending = (f".{taken[key]}" if taken[key] > 1 else "") + suffix(file)
        named.append((file, relative.with_name(relative.stem + ending)))
    return named


@dataclass(frozen=True)
class _Run:
    inspectors: list[Inspector]
    min_confidence: float | None
    out: Path | None

    def images(self, files: list[tuple[Path, Path]]) -> Iterator[Prediction]:
        for predictions in tracked(ahead(self._image, files), "Inspecting", len(files)):
            yield from predictions

    def video(self, path: Path, name: Path) -> Iterator[Prediction]:
        def judge(numbered: tuple[int, Picture]) -> tuple[list[Prediction], Pixels | None]:
            predictions = self._judge(numbered[1], path, numbered[0])
            return predictions, self._drawn(numbered[1], predictions) if self.out else None

        video = Video(path)
        copy = VideoFile((self.out or Path()) / name, video.rate)
        try:
            with progress_bar(path.name, video.length, "frame") as bar:
                for predictions, drawn in ahead(judge, enumerate(video.frames())):
                    bar.update()
                    if drawn is not None:
                        copy.write(drawn)
                    yield from predictions
        except BrokenImageError as error:
            for inspector in self.inspectors:
                yield Prediction(path, None, inspector.release.name, inspector.failure(str(error)))
        finally:
            copy.close()

    def _image(self, file: tuple[Path, Path]) -> list[Prediction]:
        path, name = file
        predictions = self._judge(path, path, None)
        if self.out and predictions[0].inspection.score is not None:
            picture = self.inspectors[0].picture(read_picture(path, enough=(_DRAWN_SIDES[1],) * 2))
            with replacing(self.out / name, durable=False) as scratch:
                scratch.write_bytes(encode(self._drawn(picture, predictions)))
        return predictions

    def _judge(self, image: Picture | Path, path: Path, frame: int | None) -> list[Prediction]:
        return [
            Prediction(
                path,
                frame,
                inspector.release.name,
                inspector.inspect(image, min_confidence=self.min_confidence),
            )
            for inspector in self.inspectors
        ]

    def _drawn(self, picture: Picture, predictions: list[Prediction]) -> Pixels:
        side = min(max(*picture.size, _DRAWN_SIDES[0]), _DRAWN_SIDES[1])
        picture = resized(picture, (side, side))
        panels = [
            captioned(
                inspector.draw(picture, answer.inspection),
                f"{answer.inspection.verdict}  |  {inspector.release.folder}",
            )
            for inspector, answer in zip(self.inspectors, predictions, strict=True)
        ]
        return sheet(panels, columns=2 if len(panels) == 4 else 3)
