"""Data whose unlabelled images are learnt from too."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fedinspect.datasets.images import BrokenImageError
from fedinspect.datasets.labelled import Dataset, LabelledImage, at_one_depth
from fedinspect.datasets.labels.scanning import scanned


@dataclass(frozen=True)
class PartlyLabelled(Dataset):
    for_teacher: Sequence[LabelledImage] = ()
    """These have no boxes, which says nothing about what they show."""

    def require_sound(self) -> Self:
        return self if self.for_teacher and not self.problems else super().require_sound()

    def _unlike(self, images: Iterable[LabelledImage]) -> Self:
        taken = {key for image in images for key in (image.group, image.fingerprint)}
        return replace(
            self, for_teacher=[i for i in self.for_teacher if taken.isdisjoint((i.group, i.fingerprint))]
        )

    def joined(self, newer: Dataset) -> Self:
        return super().joined(newer)._unlike(newer.examples)

    def without(self, other: Dataset) -> Self:
        return super().without(other)._unlike(other.examples)

    def digest(self) -> str:
        prints = [super().digest(), *(image.fingerprint for image in self.for_teacher)]
        return hashlib.sha256("".join(prints).encode()).hexdigest()


def for_teacher(dataset: Dataset) -> Sequence[LabelledImage]:
    return dataset.for_teacher if isinstance(dataset, PartlyLabelled) else ()


def with_for_teacher(dataset: Dataset, images: Sequence[LabelledImage]) -> Dataset:
    """Data of a use case that has no teacher stays as it is."""
    return replace(dataset, for_teacher=images) if isinstance(dataset, PartlyLabelled) else dataset


def with_unlabelled(dataset: Dataset) -> PartlyLabelled:
    """Read the unlabelled images too. Copies of labelled ones are left out, since those may be held out."""
    images, notes = {}, [*dataset.notes]
    for path, scan in scanned(dataset.unlabelled):
        if isinstance(scan, BrokenImageError):
            notes.append(f"{scan}; it is left out.")
            continue
        nothing = np.empty(0, np.int64), np.empty((0, 4)), np.empty(0, bool)
        images[scan.fingerprint] = LabelledImage(
            path, scan.size, scan.fingerprint, scan.group, *nothing, scan.bits
        )
    distinct = at_one_depth([images[key] for key in sorted(images)], like=dataset.examples)
    whole = PartlyLabelled(**vars(dataset), for_teacher=distinct)._unlike(dataset.examples)
    if whole.for_teacher:
        notes.insert(
            0, f"{len(whole.for_teacher)} images have no labels, and are trained on with pseudo-labels."
        )
    return replace(whole, unlabelled=(), notes=notes)
