"""Finds the image that a label belongs to, and puts its boxes on the upright picture."""

import math
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import takewhile
from operator import eq
from pathlib import Path, PureWindowsPath

import numpy as np
from numpy.typing import NDArray

from fedinspect.datasets.images import IMAGE_SUFFIXES, Size
from fedinspect.datasets.labels.shapes import ImageLabels, LabelError

_IMAGE_FOLDERS = ("images", "jpegimages")
_LABEL_FOLDERS = ("labels", "annotations")
_SLASH = re.compile(r"[/\\]")
_Place = tuple[str, ...] | str | None


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class ImageFinder:
    """Exports hold paths from other computers, so images are found by name, then by nearness."""

    def __init__(self, images: Iterable[Path]) -> None:
        # An image is listed under its whole folder, under that folder's name, and under none.
        self._by_place: dict[_Place, dict[str, list[Path]]] = {}
        for image in images:
            folder, stem = _whole(image.parent), _key(image.stem)
            for place in (folder, "".join(folder[-1:]), None):
                self._by_place.setdefault(place, {}).setdefault(stem, []).append(image)

    def knows(self, stem: str) -> bool:
        return _key(stem) in self._by_place.get(None, ())

    def find(self, labels: ImageLabels) -> Path | None:
        """Where a label points to a folder of images, one of that name elsewhere is not its image."""
        folder = _whole(labels.file.parent)
        one_image = labels.references[0] == labels.file.stem
        own: list[_Place] = [folder, *_twins(folder, _LABEL_FOLDERS, _IMAGE_FOLDERS)] * one_image
        for reference in labels.references:
            *above, name = [part for part in _SLASH.split(_key(reference)) if part not in ("", ".")] or [""]
            places = [*own, (*folder, *above), above[-1]] if above else own
            stem, dot, suffix = name.rpartition(".")
            stems = [name, *[stem] * (dot + suffix in IMAGE_SUFFIXES)]
            for place in [place for place in places if place in self._by_place] or [None]:
                for stem in stems:
                    if found := self._by_place.get(place, {}).get(stem):
                        return found[0] if len(found) == 1 else _nearest(found, labels)
        return None


@lru_cache(maxsize=1024)
def _whole(folder: Path) -> tuple[str, ...]:
    return tuple(map(_key, folder.parts))


def _twins(parts: tuple[str, ...], own: Iterable[str], twins: Iterable[str]) -> list[tuple[str, ...]]:
    """Convention puts the labels of `set/images/val` in `set/labels/val`."""
    at = next((at for at in reversed(range(len(parts))) if parts[at].lower() in own), None)
    return [] if at is None else [(*parts[:at], twin, *parts[at + 1 :]) for twin in twins]


def label_folders(images: Path) -> list[Path]:
    """Return the folders outside this one in which its labels may be."""
    spelled = [spell(name) for name in _LABEL_FOLDERS for spell in (str.lower, str.title, str.upper)]
    found: list[Path] = []
    for folder in (Path(*parts) for parts in _twins(images.parts, _IMAGE_FOLDERS, spelled)):
        if folder.is_dir() and not any(map(folder.samefile, found)):
            found.append(folder)
    return found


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
        boxes /= seen * 2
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
