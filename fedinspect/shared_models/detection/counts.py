"""A detector's score as counts that plants can add, and the thresholds that follow from them."""

from collections.abc import Iterable, Sequence

import numpy as np

from fedinspect.datasets.labelled import LabelledImage
from fedinspect.shared_models.detection.boxes import Detections
from fedinspect.shared_models.detection.coco import AREAS, IOUS, Floats, average_precision, match
from fedinspect.shared_models.release import Metrics
from fedinspect.shared_models.task import Arrays

DEFAULT_THRESHOLD = 0.25
THRESHOLD_LIMITS = (0.05, 0.8)
FEWEST_BOXES = 10
"""A class with fewer validation boxes takes the threshold of all classes together, if that is low."""

_EDGES = 1 / (1 + np.exp(-np.linspace(4.875, -7, 96)))
"""The lowest confidence of each bin, falling."""


def count_shapes(classes: int) -> dict[str, tuple[int, ...]]:
    return {"hits": (classes, len(_EDGES)), "misses": (classes, len(_EDGES)), "boxes": (classes,)}


def count(results: Iterable[tuple[LabelledImage, Detections]], classes: int) -> Arrays:
    """Count right and wrong detections at IoU 0.5, by class and confidence."""
    counts = {name: np.zeros(shape) for name, shape in count_shapes(classes).items()}
    for image, detections in results:
        for entry in match(image, detections, IOUS[:1], AREAS[:1]):
            bins = np.searchsorted(-_EDGES, -entry.confidences).clip(max=len(_EDGES) - 1)
            np.add.at(counts["hits"][entry.label], bins, entry.hits[0, 0])
            np.add.at(counts["misses"][entry.label], bins, entry.misses[0, 0])
            counts["boxes"][entry.label] += entry.wanted[0]
    return counts


def _best_threshold(hits: Floats, misses: Floats, boxes: float) -> float:
    """Return the middle of the range in which F1 is about its best, so as not to sit on an edge."""
    if not hits.any():
        return DEFAULT_THRESHOLD
    f1 = 2 * hits.cumsum() / (hits.cumsum() + misses.cumsum() + boxes)
    good = np.flatnonzero(f1 >= 0.98 * f1.max())
    return float(_EDGES[good[len(good) // 2]].clip(*THRESHOLD_LIMITS))


def thresholds(counts: Arrays) -> Floats:
    hits, misses, boxes = counts["hits"], counts["misses"], counts["boxes"]
    overall = min(DEFAULT_THRESHOLD, _best_threshold(hits.sum(axis=0), misses.sum(axis=0), boxes.sum()))
    each = zip(hits, misses, boxes, strict=True)
    return np.array([_best_threshold(*own) if own[2] >= FEWEST_BOXES else overall for own in each])


def quality(counts: Arrays, shared_thresholds: Floats) -> dict[str, float]:
    """Return mAP50 and F1 over the classes that have a threshold, or nothing if no image shows one.

    F1 is over all their boxes, so it also counts false alarms of classes that these images lack.
    """
    hits, misses, boxes = (counts[name][: len(shared_thresholds)] for name in ("hits", "misses", "boxes"))
    if not boxes.any():
        return {}
    kept = shared_thresholds.round(4)[:, None] <= _EDGES.round(4)
    found, wrong = hits[kept].sum(), misses[kept].sum()
    each = [average_precision(*own) for own in zip(hits, misses, boxes, strict=True) if own[2]]
    return {"mAP50": float(np.mean(each)), "F1": float(2 * found / (found + wrong + boxes.sum()))}


def metrics(counts: Arrays, classes: Sequence[str]) -> Metrics:
    by_class = {}
    each = zip(classes, counts["hits"], counts["misses"], counts["boxes"], thresholds(counts), strict=True)
    for name, hits, misses, boxes, threshold in each:
        if boxes:
            found, wrong = hits[threshold <= _EDGES].sum(), misses[threshold <= _EDGES].sum()
            # Rounded: exact ratios would give the counts away.
            by_class[name] = {
                "AP50": round(average_precision(hits, misses, boxes), 3),
                "precision": round(found / max(found + wrong, 1), 2),
                "recall": round(found / boxes, 2),
                "threshold": round(threshold, 3),
            }
    scores = [values["AP50"] for values in by_class.values()]
    return Metrics(
        score=round(float(np.mean(scores)), 4) if scores else None,
        by_class=by_class,
        unscored=[name for name in classes if name not in by_class],
    )
