"""From a network's raw output to boxes in the picture; the same for torch and the runtime."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fedinspect.datasets.images import Size, fitted_size

STRIDES = (8, 16, 32)
SUPPRESSION_IOU = 0.5
SAME_PLACE = 0.7
"""The overlap from which two boxes are one object, whatever their classes."""
LOWEST_CONFIDENCE = 0.001
MAX_CANDIDATES = 1000
MAX_DETECTIONS = 300


@dataclass(frozen=True)
class Detections:
    """Most confident first."""

    classes: NDArray[np.int64]
    confidences: NDArray[np.float64]
    boxes: NDArray[np.float64]
    """x1, y1, x2, y2 in the picture's pixels."""


@cache
def anchors_of(canvas: Size) -> NDArray[np.float64]:
    """Return x, y and stride of each anchor, in the network's order."""
    levels = []
    for stride in STRIDES:
        y, x = (np.mgrid[: canvas[1] // stride, : canvas[0] // stride] + 0.5) * stride
        levels.append(np.stack([x.ravel(), y.ravel(), np.full(x.size, stride)], axis=1))
    return np.concatenate(levels)


def decode_boxes(
    distances: NDArray[Any], logits: NDArray[Any], canvas: Size, size: Size, lowest: float = LOWEST_CONFIDENCE
) -> Detections:
    """Take one image's 4 x anchors distances and classes x anchors logits."""
    flat = logits.ravel()
    lowest = min(max(lowest, 1e-6), 1 - 1e-6)
    found = np.flatnonzero(enough := flat >= np.log(lowest / (1 - lowest)))
    if len(found) > MAX_CANDIDATES:
        # Each class keeps its best, so that a tray of sound parts cannot crowd out one defect.
        best = logits.argmax(axis=1) + np.arange(len(logits)) * logits.shape[1]
        strongest = found[np.argpartition(-flat[found], MAX_CANDIDATES)[:MAX_CANDIDATES]]
        found = np.union1d(best[enough[best]], strongest)
    classes, anchors = np.divmod(found, logits.shape[1])
    confidences = 1 / (1 + np.exp(-flat[found].astype(np.float64)))

    places = anchors_of(canvas)[anchors]
    sides = distances[:, anchors].T * places[:, 2:]
    fitted = np.tile(fitted_size(size, canvas), 2)
    boxes = np.hstack([places[:, :2] - sides[:, :2], places[:, :2] + sides[:, 2:]]).clip(0, fitted)
    visible = confidences * (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    kept = strongest_apart(boxes, visible, SUPPRESSION_IOU, classes)
    if len(kept) > MAX_DETECTIONS:
        kept = kept[np.union1d(np.arange(MAX_DETECTIONS), np.unique(classes[kept], return_index=True)[1])]
    return Detections(classes[kept], confidences[kept], boxes[kept] * (np.tile(size, 2) / fitted))


def strongest_apart(boxes: NDArray[Any], scores: Any, iou: float, classes: Any = None) -> NDArray[np.int64]:
    """Return the boxes above a score of 0 that no better one (of their class) overlaps, best first."""
    if not len(boxes):
        return np.empty(0, np.int64)
    rectangles: Any = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    classes = np.zeros(len(boxes), np.int64) if classes is None else classes
    return np.array(cv2.dnn.NMSBoxesBatched(rectangles, scores, classes, 0, iou), np.int64)
