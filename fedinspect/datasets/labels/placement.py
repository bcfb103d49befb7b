"""Finds the image that a label belongs to, and puts its boxes on the upright picture."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile
from operator import eq
from pathlib import Path, PureWindowsPath

import numpy as np
from numpy.typing import NDArray

from fedinspect.datasets.images import IMAGE_SUFFIXES, Size
from fedinspect.datasets.labels.shapes import ImageLabels, LabelError


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class ImageFinder:
    """Exports hold paths from other computers, so images are found by name, then by nearness."""

    def __init__(self, images: Iterable[Path]) -> None:
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for image in images:
            self._by_stem[_key(image.stem)].append(image)

    def knows(self, stem: str) -> bool:
        return _key(stem) in self._by_stem

    def find(self, labels: ImageLabels) -> Path | None:
        for reference in labels.references:
            named = PureWindowsPath(reference)  # splits at both kinds of slash
            candidates = self._by_stem.get(_key(named.name))
            if not candidates and named.suffix.lower() in IMAGE_SUFFIXES:
                candidates = self._by_stem.get(_key(named.stem))
            if candidates:
                return candidates[0] if len(candidates) == 1 else _nearest(candidates, labels)
        return None


def _nearest(candidates: list[Path], labels: ImageLabels) -> Path:
    def shared(first: Iterable[str], second: Iterable[str]) -> int:
        return len(list(takewhile(bool, map(eq, map(_key, first), map(_key, second)))))

    def nearness(image: Path) -> tuple[int, ...]:
        by_path = max(
            shared(reversed(PureWindowsPath(reference).parts), reversed(image.parts))
            for reference in labels.references
        )
        by_folder = shared(labels.file.parent.parts, image.parent.parts)
        by_split = shared(reversed(labels.file.parent.parts), reversed(image.parent.parts))
        # `instances_train.json` belongs with `train/`.
        by_name = _key(labels.file.stem).endswith(_key(image.parent.name))
        beside = image.parent == labels.file.parent
        return min(by_path, 1), by_folder, by_path, beside, by_split, by_name

    best, second = sorted(candidates, key=nearness, reverse=True)[:2]
    if nearness(best) == nearness(second):
        raise LabelError(f"it could label {best} or {second}")
    return best


def place(labels: ImageLabels, size: Size, orientation: int) -> NDArray[np.float64]:
    """Return the boxes as shares of the upright image, cut to its edges."""
    boxes = np.array([shape.corners for shape in labels.shapes], float).reshape(-1, 4)
    seen = labels.size or size
    if not labels.relative:
        boxes /= np.tile(seen, 2)
    if not _same_shape(seen, size):
        if orientation < 5 or not _same_shape(seen, size[::-1]):
            raise LabelError(
                f"it labels an image of {seen[0]:g} x {seen[1]:g}, but the image is {size[0]} x {size[1]}"
            )
        # The tool ignored the photo's EXIF turn.
        boxes = boxes[:, [1, 0, 3, 2]]
        if orientation in (6, 7):
            boxes[:, [0, 2]] = 1 - boxes[:, [2, 0]]
        if orientation in (7, 8):
            boxes[:, [1, 3]] = 1 - boxes[:, [3, 1]]
    return boxes.clip(0, 1)


def _same_shape(first: tuple[float, float], second: tuple[float, float]) -> bool:
    return math.isclose(first[0] / first[1], second[0] / second[1], rel_tol=0.02)
