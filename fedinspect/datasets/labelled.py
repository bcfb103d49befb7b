"""The in-memory form of labelled images and rows, whatever format they came in."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from operator import not_
from pathlib import Path
from typing import Any, Generic, Self

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypeVar

from fedinspect.datasets.images import Picture, Size, read_picture, stated_depth
from fedinspect.errors import UserError, listing


@dataclass(frozen=True, eq=False, slots=True)
class LabelledRow:
    values: NDArray[np.float64]
    """The use case's parameters in order. NaN is a gap, and a category is a number that stands for it."""
    fingerprint: str
    classes: NDArray[np.int64]

    @property
    def group(self) -> str:
        return self.fingerprint

    def label_bytes(self) -> bytes:
        return self.classes.tobytes()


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
    bits: int | None = None
    """Of a 16-bit file, how many its camera uses."""

    def picture(self, enough: Size | None = None) -> Picture:
        return read_picture(self.path, enough=enough).at_depth(self.bits)

    def own_random(self) -> np.random.Generator:
        """Seeded by the pixels, so that an image is treated alike at any plant."""
        return np.random.default_rng(int(self.fingerprint[:16], 16))

    @property
    def pixel_boxes(self) -> NDArray[np.float64]:
        return np.asarray(self.boxes * np.tile(self.size, 2))

    def label_bytes(self) -> bytes:
        return self.classes.tobytes() + self.crowd.tobytes() + self.boxes.tobytes() + bytes(self.bits or 0)


def at_one_depth(images: Iterable[LabelledImage], like: Iterable[Any] = ()) -> list[LabelledImage]:
    """Scale all 16-bit files alike: as stated, or as those in `like`, or as the brightest needs."""
    images = list(images)
    if not (own := depths_of(images)):
        return images
    bits = stated_depth() or max(depths_of(like) or own)
    return [replace(image, bits=bits) if image.bits else image for image in images]


def _far_darker(images: Sequence[LabelledImage]) -> list[str]:
    bits = max(depths_of(images), default=0)
    dark = [image for image in images if image.bits and image.bits <= bits - 4]
    return [
        f"{image.path} and {len(dark) - 1} more are nearly black at the {bits} bits of the brightest files. "
        "If they are from another camera, save them with 8 bits."
        for image in dark[:1]
    ]


def depths_of(images: Iterable[LabelledImage]) -> set[int]:
    return {image.bits for image in images if image.bits}


Example = TypeVar("Example", bound=LabelledImage | LabelledRow, default=LabelledImage)


@dataclass(frozen=True)
class Dataset(Generic[Example]):
    """Labels and file names only; pixels are read when they are needed."""

    source: Path
    classes: tuple[str, ...]
    examples: Sequence[Example]
    unlabelled: Sequence[Path] = ()
    formats: Sequence[str] = ()
    problems: Sequence[str] = ()
    """Faults that stop training, each naming its file."""
    notes: Sequence[str] = ()
    noun: str = "images"
    """What messages call the examples."""
    fewest: int = 1
    """With fewer examples to train on, none is trained on."""

    @staticmethod
    def of(
        source: Path, classes: Sequence[str], images: Iterable[LabelledImage], **findings: Any
    ) -> "Dataset":
        """Give equal pixels one group, whatever their files are called, and an order free of names."""
        images, groups = list(images), dict[str, str]()
        findings["notes"] = [*findings.get("notes", ()), *_far_darker(images)]
        grouped = [
            image
            if (group := groups.setdefault(image.fingerprint, image.group)) == image.group
            else replace(image, group=group)
            for image in sorted(at_one_depth(images), key=lambda image: (image.fingerprint, image.group))
        ]
        return Dataset(source, tuple(classes), grouped, **findings)

    def require_sound(self) -> Self:
        if self.problems:
            raise UserError(
                f"{self.source} cannot be used as it is. Correct or move these files:\n"
                + listing(self.problems)
            )
        if not self.examples:
            raise UserError(
                f"{self.source} has no labelled images ({len(self.unlabelled)} without labels). "
                "Name the folder that holds both the images and their labels: an export of boxes for "
                "detection; else folders called ok and nok, or a table."
            )
        return self

    def with_examples(self, examples: Iterable[Example]) -> Self:
        return replace(self, examples=list(examples))

    def joined(self, newer: "Dataset[Example]") -> Self:
        """Add examples. Where both have the same picture or row, the newer label holds."""
        added: Sequence[Any] = newer.examples
        if self.noun == "images":
            added = at_one_depth(added, like=self.examples)
        replaced = {example.fingerprint for example in added}
        return self.with_examples(
            [*(one for one in self.examples if one.fingerprint not in replaced), *added]
        )

    def without(self, other: "Dataset[Example]") -> Self:
        """Leave out the images that the other has too, or has copies of."""
        taken = {key for image in other.examples for key in (image.group, image.fingerprint)}
        return self.with_examples(i for i in self.examples if taken.isdisjoint((i.group, i.fingerprint)))

    def held_out(self, share: float) -> tuple[Self, Self]:
        """Return the training and the validation part.

        An image's side depends on its own content alone, so it stays put as data is added or
        renamed, and copies fall on one side, even at different plants.
        """
        limit = share * 16**8
        validates = [int(example.group[:8], 16) < limit for example in self.examples]
        training = list(compress(self.examples, map(not_, validates)))
        return (
            self.with_examples(training if len(training) >= self.fewest else ()),
            self.with_examples(compress(self.examples, validates)),
        )

    def class_counts(self) -> NDArray[np.int64]:
        found = [example.classes for example in self.examples]
        return np.bincount(np.concatenate([*found, np.empty(0, int)]), minlength=len(self.classes))

    def digest(self) -> str:
        """Return a hash that changes with any pixel, value or label."""
        digest = hashlib.sha256()
        for example in self.examples:
            digest.update(example.fingerprint.encode() + example.label_bytes())
        return digest.hexdigest()
