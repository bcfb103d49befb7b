"""Reads images that are labelled as a whole, good or defective: by their folder, or in a table."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path, PureWindowsPath

import numpy as np

from fedinspect.datasets.folders import TABLE_SUFFIXES, files_under, unread_pictures
from fedinspect.datasets.images import IMAGE_SUFFIXES, BrokenImageError, read_picture
from fedinspect.datasets.labelled import Dataset, LabelledImage
from fedinspect.datasets.labels.class_names import IGNORED, stated_renames
from fedinspect.datasets.labels.grades import DEFECTIVE, GOOD, GRADES, grade_of
from fedinspect.datasets.labels.placement import ImageFinder
from fedinspect.datasets.labels.shapes import ImageLabels, LabelError
from fedinspect.datasets.labels.votes import read_votes
from fedinspect.errors import UserError
from fedinspect.progress import tracked
from fedinspect.threads import ahead

_MASK_FOLDERS = frozenset({"ground_truth", "masks"})
_CUT_FROM_A_SCAN = re.compile(
    r"(.+?)([ _-](window|win|tile|crop|[hv]{0,2}flip(ped)?|mirror(ed)?)[ _-]?[\dhvxy]*)+", re.IGNORECASE
)


def is_defective(image: LabelledImage) -> bool:
    return bool(image.classes[0] == DEFECTIVE)


def good_and_defective(dataset: Dataset) -> tuple[list[LabelledImage], list[LabelledImage]]:
    return list(filterfalse(is_defective, dataset.examples)), list(filter(is_defective, dataset.examples))


def read_graded(source: Path, renames: Mapping[str, str], *, presume_good: bool = False) -> Dataset:
    """`source` is a folder, or one table in it.

    With `presume_good`, a folder with no labels at all holds good parts and, as in MVTec's
    layout, any folder beside a `good` one holds defective ones.
    """
    if not source.exists():
        raise UserError(f"{source} does not exist.")
    return _GradedReader(source, renames, presume_good).read()


@dataclass
class _GradedReader:
    source: Path
    renames: Mapping[str, str]
    presume_good: bool
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    groups: dict[Path, str] = field(default_factory=dict)
    cut_up: set[str] = field(default_factory=set)
    """The names of scans that windows or flips were saved from."""

    def __post_init__(self) -> None:
        self.root = self.source if self.source.is_dir() else self.source.parent
        self.renames = stated_renames(self.root, self.renames)

    def _grade_of(self, word: str) -> int | None:
        return grade_of(word, self.renames)

    def read(self) -> Dataset:
        files = [
            file
            for file in files_under(self.root)
            if _MASK_FOLDERS.isdisjoint(file.relative_to(self.root).parts)
        ]
        paths = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
        self.notes += unread_pictures(files)
        tables = (
            [file for file in files if file.suffix.lower() in TABLE_SUFFIXES]
            if self.source.is_dir()
            else [self.source]
        )
        votes = self._from_tables(tables, ImageFinder(paths))
        tabled = bool(votes or self.problems)
        grades = self._consensus(votes) if tabled else self._from_folders(paths)

        self.cut_up = {cut[1] for path in grades if (cut := _CUT_FROM_A_SCAN.fullmatch(path.stem))}
        read = ahead(lambda path: self._labelled(path, grades[path]), sorted(grades))
        images = [image for image in tracked(read, "Reading images", len(grades)) if image]
        return Dataset.of(
            self.source,
            GRADES,
            images,
            unlabelled=[path for path in paths if path not in grades],
            formats=["table" if tabled else "folders"],
            problems=sorted(set(self.problems)),
            notes=self.notes,
        )

    def _from_tables(self, tables: list[Path], finder: ImageFinder) -> dict[Path, list[int]]:
        def is_image(cell: str) -> bool:
            named = PureWindowsPath(cell)
            return named.suffix.lower() in IMAGE_SUFFIXES or (
                not cell.isdecimal() and finder.knows(named.name)
            )

        votes: dict[Path, list[int]] = {}
        for table in tables:
            try:
                for name, cast, group in read_votes(table, is_image, self._grade_of):
                    if path := finder.find(ImageLabels(table, "table", (name,), [])):
                        votes.setdefault(path, []).extend(vote for vote in cast if vote != IGNORED)
                        self.groups[path] = group
                    else:
                        self.problems.append(f"{table}: its image '{name}' is missing")
            except LabelError as error:
                self.problems.append(f"{table}: {error}")
        return votes

    def _consensus(self, votes: Mapping[Path, list[int]]) -> dict[Path, int]:
        grades = {}
        for path, cast in votes.items():
            if 2 * sum(cast) != len(cast):
                grades[path] = int(2 * sum(cast) > len(cast))
            elif cast:
                self.notes.append(
                    f"{path}: the inspectors are tied {sum(cast)} to {sum(cast)}, so it is unlabelled."
                )
        return grades

    def _from_folders(self, paths: list[Path]) -> dict[Path, int]:
        """The nearest folder whose name is a grade decides; the data folder's own name counts too."""

        def folders(path: Path) -> list[Path]:
            return [self.root / parent for parent in path.relative_to(self.root).parents]

        named = {
            folder: self._grade_of(folder.absolute().name or "/")
            for path in paths
            for folder in folders(path)
        }
        if self.presume_good and all(grade in (None, IGNORED) for grade in named.values()):
            named[self.root] = GOOD
        with_good = {
            folder.parent for folder, grade in named.items() if grade == GOOD and folder != self.root
        }
        grades = {}
        for path in paths:
            grade = next((named[folder] for folder in folders(path) if named[folder] is not None), None)
            stranger = next((folder for folder in folders(path)[:-1] if folder.parent in with_good), None)
            if grade is None and stranger and self.presume_good:
                grade = DEFECTIVE
            elif grade is None and stranger:
                name = stranger.name
                self.problems.append(
                    f"{stranger} is neither ok nor nok. Map it with --map '{name}=nok', or ignore it with "
                    f"--map '{name}='"
                )
            if grade in (GOOD, DEFECTIVE):
                grades[path] = grade
        return grades

    def _labelled(self, path: Path, grade: int) -> LabelledImage | None:
        try:
            picture = read_picture(path, enough=(1024, 1024))
        except BrokenImageError as error:
            self.problems.append(str(error))
            return None
        pixels = picture.pixels if picture.deep is None else picture.deep
        fingerprint = hashlib.sha256(pixels.data).hexdigest()
        cut = _CUT_FROM_A_SCAN.fullmatch(path.stem)
        scan = self.groups.get(path) or (cut[1] if cut else path.stem if path.stem in self.cut_up else None)
        # Counts of values are the same for a scan and its flips, lying or upright.
        content = os.fsencode(scan) if scan else np.bincount(pixels[..., 1].ravel()).tobytes()
        whole = np.array([[0.0, 0.0, 1.0, 1.0]])
        return LabelledImage(
            path,
            picture.size,
            fingerprint,
            hashlib.sha256(content).hexdigest(),
            np.array([grade]),
            whole,
            np.zeros(1, bool),
        )
