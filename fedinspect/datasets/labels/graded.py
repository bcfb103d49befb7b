"""Reads images that are labelled as a whole, good or defective: by their folder, or in a table."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import filterfalse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedinspect.datasets.folders import TABLE_SUFFIXES, files_under, unread_pictures, with_suffix
from fedinspect.datasets.images import IMAGE_SUFFIXES, BrokenImageError, Picture
from fedinspect.datasets.labelled import Dataset, LabelledImage
from fedinspect.datasets.labels.class_names import IGNORED, stated_renames
from fedinspect.datasets.labels.grades import DEFECTIVE, GOOD, GRADES, grade_of
from fedinspect.datasets.labels.placement import ImageFinder
from fedinspect.datasets.labels.scanning import scanned
from fedinspect.datasets.labels.shapes import ImageLabels, LabelError
from fedinspect.datasets.labels.votes import read_votes
from fedinspect.errors import UserError
from fedinspect.usecase import name_key

_MASK_FOLDERS = frozenset({"ground_truth", "masks"})
_folder_key = lru_cache(name_key)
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
        depth = len(self.root.parts)
        files = [
            file
            for file in files_under(self.root)
            if _MASK_FOLDERS.isdisjoint(map(_folder_key, file.parts[depth:-1]))
        ]
        paths = with_suffix(files, IMAGE_SUFFIXES)
        self.notes += unread_pictures(files)
        tables = with_suffix(files, TABLE_SUFFIXES) if self.source.is_dir() else [self.source]
        votes = self._from_tables(tables, ImageFinder(paths))
        tabled = bool(votes or self.problems)
        grades = self._consensus(votes) if tabled else self._from_folders(paths)

        self.cut_up = {cut[1] for path in grades if (cut := _CUT_FROM_A_SCAN.fullmatch(path.stem))}
        images = []
        for path, scan in scanned(list(grades), self._shared_by_copies):
            if isinstance(scan, BrokenImageError):
                self.problems.append(str(scan))
            else:
                label = np.array([grades[path]]), np.array([[0.0, 0.0, 1.0, 1.0]]), np.zeros(1, bool)
                images.append(LabelledImage(path, scan.size, scan.fingerprint, scan.group, *label, scan.bits))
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
            name = cell.replace("\\", "/").rpartition("/")[2]
            return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES or finder.knows(name)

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

        def upwards(folder: Path) -> list[Path]:
            inside = folder.relative_to(self.root)
            return [self.root / above for above in (inside, *inside.parents)]

        chains = {folder: upwards(folder) for folder in dict.fromkeys(path.parent for path in paths)}
        named = {
            folder: self._grade_of(folder.absolute().name or "/")
            for chain in chains.values()
            for folder in chain
        }
        if self.presume_good and all(grade in (None, IGNORED) for grade in named.values()):
            named[self.root] = GOOD
        with_good = {
            folder.parent for folder, grade in named.items() if grade == GOOD and folder != self.root
        }
        grades = {}
        for folder, chain in chains.items():
            grade = next((named[above] for above in chain if named[above] is not None), None)
            stranger = next((above for above in chain[:-1] if above.parent in with_good), None)
            if grade is None and stranger and self.presume_good:
                grade = DEFECTIVE
            elif grade is None and stranger:
                name = stranger.name
                self.problems.append(
                    f"{stranger} is neither ok nor nok. Map it with --map '{name}=nok', or ignore it with "
                    f"--map '{name}='"
                )
            if grade in (GOOD, DEFECTIVE):
                grades[folder] = grade
        return {path: grades[path.parent] for path in paths if path.parent in grades}

    def _shared_by_copies(self, path: Path, picture: Picture) -> bytes:
        cut = _CUT_FROM_A_SCAN.fullmatch(path.stem)
        scan = self.groups.get(path) or (cut[1] if cut else path.stem if path.stem in self.cut_up else None)
        return os.fsencode(scan) if scan else _value_counts(picture).tobytes()


def _value_counts(picture: Picture) -> NDArray[np.int64]:
    """These are the same for a scan and its flips, lying or upright. Counted in strips, to bound memory."""
    values: Any = picture.pixels if picture.deep is None else picture.deep
    green = values[..., 1] if values.ndim == 3 else values
    rows, levels = max(1, (1 << 20) // green.shape[1]), int(green.max()) + 1
    strips = (green[top : top + rows].ravel() for top in range(0, len(green), rows))
    return np.asarray(sum(np.bincount(strip, minlength=levels) for strip in strips), np.int64)
