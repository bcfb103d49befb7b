"""The in-memory form of labelled images, whatever format they came in."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fedinspect.datasets.images import OTHER_PICTURES, Size
from fedinspect.errors import UserError, listing


@dataclass(frozen=True, eq=False)
class LabelledImage:
    path: Path
    size: Size
    fingerprint: str
    """Hash of the pixels."""
    group: str
    """Shared by copies and augmented versions of one photo."""
    classes: NDArray[np.int64]
    boxes: NDArray[np.float64]
    """x1, y1, x2, y2 as shares of the upright image."""
    crowd: NDArray[np.bool_]
    """COCO's regions of many objects: trained on like any box, but left out of scores."""

    def own_random(self) -> np.random.Generator:
        """Seeded by the pixels, so that an image is treated alike at any plant."""
        return np.random.default_rng(int(self.fingerprint[:16], 16))

    @property
    def pixel_boxes(self) -> NDArray[np.float64]:
        return np.asarray(self.boxes * np.tile(self.size, 2))


@dataclass(frozen=True)
class Dataset:
    """Labels and file names only; pixels are read when they are needed."""

    source: Path
    classes: tuple[str, ...]
    images: Sequence[LabelledImage]
    unlabelled: Sequence[Path] = ()
    formats: Sequence[str] = ()
    problems: Sequence[str] = ()
    """Faults that stop training, each naming its file."""
    notes: Sequence[str] = ()

    @classmethod
    def of(
        cls, source: Path, classes: Sequence[str], images: Iterable[LabelledImage], **findings: Any
    ) -> Self:
        """Give equal pixels one group, whatever their files are called, and an order free of names."""
        groups: dict[str, str] = {}
        ordered = sorted(images, key=lambda image: (image.fingerprint, image.group))
        grouped = [
            replace(image, group=groups.setdefault(image.fingerprint, image.group)) for image in ordered
        ]
        return cls(source, tuple(classes), grouped, **findings)

    def require_sound(self) -> Self:
        if self.problems:
            raise UserError(
                f"{self.source} cannot be used as it is. Correct or move these files:\n"
                + listing(self.problems)
            )
        if not self.images:
            raise UserError(
                f"{self.source} has no labelled images ({len(self.unlabelled)} without labels). "
                "Name the folder that holds both the images and their labels: an export of boxes for "
                "detection; else folders called ok and nok, or a table."
            )
        return self

    def with_images(self, images: Iterable[LabelledImage]) -> Self:
        return replace(self, images=list(images))

    def without(self, other: "Dataset") -> Self:
        """Leave out the images that the other has too, or has copies of."""
        taken = {key for image in other.images for key in (image.group, image.fingerprint)}
        return self.with_images(i for i in self.images if taken.isdisjoint((i.group, i.fingerprint)))

    def held_out(self, share: float) -> tuple[Self, Self]:
        """Return the training and the validation part.

        An image's side depends on its own content alone, so it stays put as data is added or
        renamed, and copies fall on one side, even at different plants.
        """

        def validates(image: LabelledImage) -> bool:
            return int(image.group[:8], 16) < share * 16**8

        return (
            self.with_images(image for image in self.images if not validates(image)),
            self.with_images(image for image in self.images if validates(image)),
        )

    def class_counts(self) -> NDArray[np.int64]:
        found = [image.classes for image in self.images]
        return np.bincount(np.concatenate([*found, np.empty(0, int)]), minlength=len(self.classes))

    def digest(self) -> str:
        """Return a hash that changes with any pixel or label."""
        digest = hashlib.sha256()
        for image in self.images:
            digest.update(
                image.fingerprint.encode()
                + image.classes.tobytes()
                + image.crowd.tobytes()
                + image.boxes.tobytes()
            )
        return digest.hexdigest()


def unread_pictures(files: Iterable[Path]) -> list[str]:
    """Return a note on each picture of a kind that is not read."""
    return [
        f"{file}: this kind of picture is not read; save it as JPEG or PNG."
        for file in files
        if file.suffix.lower() in OTHER_PICTURES
    ]
