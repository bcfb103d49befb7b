"""COCO's matching of detections to labels, and its AP and AR."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedinspect.datasets.labelled import LabelledImage
from fedinspect.shared_models.detection.boxes import Detections

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

IOUS = np.linspace(0.5, 0.95, 10)
AREAS = np.array([(0, 1e10), (0, 32**2), (32**2, 96**2), (96**2, 1e10)])
"""All, small, medium and large, in square pixels."""
MOST_A_CLASS = 100
_RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Matches:
    """One class in one image."""

    label: int
    confidences: Floats
    hits: Flags
    """Areas x IoUs x detections."""
    misses: Flags
    """False detections. One that is neither hit nor miss is ignored."""
    wanted: NDArray[np.int64]
    """The number of labelled boxes, for each area."""


def _areas(boxes: Floats) -> Floats:
    areas: Floats = (boxes[..., 2:] - boxes[..., :2]).clip(0).prod(axis=-1)
    return areas


def _overlaps(found: Floats, labelled: Floats, crowd: Flags) -> Floats:
    first = np.maximum(found[:, None, :2], labelled[:, :2])
    last = np.minimum(found[:, None, 2:], labelled[:, 2:])
    common, own = _areas(np.concatenate([first, last], axis=-1)), _areas(found)[:, None]
    overlaps: Floats = common / np.where(crowd, own, own + _areas(labelled) - common).clip(1e-12)
    return overlaps


def match(
    image: LabelledImage, detections: Detections, ious: Floats = IOUS, areas: Floats = AREAS
) -> list[Matches]:
    """Give each detection, most confident first, the free label that it overlaps most."""

    def outside(boxes: Floats) -> Flags:
        return (_areas(boxes) < areas[:, :1]) | (_areas(boxes) > areas[:, 1:])

    results = []
    for label in np.union1d(image.classes, detections.classes):
        own = np.flatnonzero(detections.classes == label)[:MOST_A_CLASS]
        found = detections.boxes[own]
        labelled, crowd = (image.pixel_boxes[image.classes == label], image.crowd[image.classes == label])
        ignored = outside(labelled) | crowd
        overlaps = _overlaps(found, labelled, crowd)
        taken = np.zeros((len(areas), len(ious), len(labelled)), bool)
        hits = np.zeros((len(areas), len(ious), len(found)), bool)
        misses = np.broadcast_to(~outside(found)[:, None], hits.shape).copy()
        for index in np.flatnonzero((overlaps >= ious[0]).any(axis=1)):
            open_ = (overlaps[index] >= ious[:, None]) & (~taken | crowd)
            # A label that counts wins over an ignored one, and the later one wins a tie.
            appeal = np.where(open_, overlaps[index] + 2 * ~ignored[:, None], -1)
            best = len(labelled) - 1 - appeal[..., ::-1].argmax(axis=-1)
            area, iou = np.nonzero(open_.any(axis=-1))
            taken[area, iou, best[area, iou]] = True
            hits[area, iou, index] = ~ignored[area, best[area, iou]]
            misses[area, iou, index] = False
        results.append(Matches(int(label), detections.confidences[own], hits, misses, (~ignored).sum(axis=1)))
    return results


def average_precision(hits: NDArray[np.generic], misses: NDArray[np.generic], wanted: float) -> float:
    """Return COCO's 101-point AP from counts in order of falling confidence."""
    found, wrong = np.cumsum(hits, dtype=float), np.cumsum(misses, dtype=float)
    precision = found / (found + wrong).clip(1e-12)
    envelope = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0)
    return float(envelope[np.searchsorted(found / wanted, _RECALLS)].mean())


def summarise(matches: Iterable[Matches], classes: int) -> tuple[dict[str, float | None], Floats]:
    """Return COCO's twelve figures, and classes x IoUs of AP, with NaN for a class with no labels."""
    by_class: list[list[Matches]] = [[] for _ in range(classes)]
    for entry in matches:
        by_class[entry.label].append(entry)
    ap = np.full((classes, len(AREAS), len(IOUS)), np.nan)
    ar = {most: ap.copy() for most in (1, 10, MOST_A_CLASS)}
    for label, entries in enumerate(by_class):
        if not entries:
            continue
        order = np.argsort(-np.concatenate([entry.confidences for entry in entries]), kind="stable")
        ranks = np.concatenate([np.arange(len(entry.confidences)) for entry in entries])[order]
        hits = np.concatenate([entry.hits for entry in entries], axis=-1)[..., order]
        misses = np.concatenate([entry.misses for entry in entries], axis=-1)[..., order]
        wanted = np.sum([entry.wanted for entry in entries], axis=0)
        for area in np.flatnonzero(wanted):
            curves = zip(hits[area], misses[area], strict=True)
            ap[label, area] = [average_precision(hit, miss, wanted[area]) for hit, miss in curves]
            for most, recall in ar.items():
                recall[label, area] = hits[area][:, ranks < most].sum(axis=-1) / wanted[area]

    def mean(values: Floats) -> float | None:
        return None if np.isnan(values).all() else float(np.nanmean(values))

    sizes = dict(enumerate(("small", "medium", "large"), start=1))
    figures = {"mAP50": mean(ap[:, 0, 0]), "mAP75": mean(ap[:, 0, 5]), "mAP": mean(ap[:, 0])}
    figures |= {f"mAP_{size}": mean(ap[:, area]) for area, size in sizes.items()}
    figures |= {f"AR{most}": mean(recall[:, 0]) for most, recall in ar.items()}
    figures |= {f"AR_{size}": mean(ar[MOST_A_CLASS][:, area]) for area, size in sizes.items()}
    return figures, ap[:, 0]
