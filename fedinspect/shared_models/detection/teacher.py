"""A mean teacher: a slow average of the shared model labels a plant's unlabelled images (Liu et al. 2021)."""

from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor

from fedinspect.datasets.images import Pixels, Size
from fedinspect.datasets.labelled import LabelledImage
from fedinspect.shared_models.detection.augment import View, random_view
from fedinspect.shared_models.detection.boxes import Detections, anchors_of
from fedinspect.shared_models.task import Arrays, SharedModel, Vector

MEMORY = "teacher"
SPAN = 0.05
"""The share of a run's rounds that the teacher averages over."""
IN_DOUBT = 0.1
"""From this confidence up to the threshold, a box is taught as neither there nor absent."""
_RIVAL_IOU = 0.7


def next_teacher(memory: Arrays, model: SharedModel, rounds: int) -> Vector:
    """It averages what all plants have learnt, and so moves once a round."""
    if MEMORY not in memory:
        return model.weights.copy()
    return np.asarray(memory[MEMORY] + (model.weights - memory[MEMORY]) / max(1, SPAN * rounds), np.float32)


def pseudo_labelled(image: LabelledImage, found: Detections, threshold: float) -> LabelledImage:
    """A box in doubt gets the negative class `~class`, as does the weaker of two on one object."""
    kept = found.confidences >= min(IN_DOUBT, threshold)
    classes, confidences, boxes = found.classes[kept], found.confidences[kept], found.boxes[kept]
    rectangles = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).tolist()
    sure = np.isin(
        np.arange(len(boxes)), cv2.dnn.NMSBoxes(rectangles, confidences.tolist(), threshold, _RIVAL_IOU)
    )
    shares = boxes / np.tile(image.size, 2)
    return replace(
        image, classes=np.where(sure, classes, ~classes), boxes=shares, crowd=np.zeros(len(boxes), bool)
    )


def _distorted(pixels: Pixels, random: np.random.Generator) -> Pixels:
    """The student learns most where it sees far worse than the teacher did."""
    grey = np.full((3, 3), 1 / 3)
    saturation = 0 if random.random() < 0.2 else random.uniform(0.6, 1.4)
    mixing = (
        (grey + saturation * (np.eye(3) - grey))
        * random.uniform(0.85, 1.15, (3, 1))
        * random.uniform(0.7, 1.3)
    )
    distorted = cv2.transform(pixels, mixing)
    if random.random() < 0.5:
        distorted = cv2.GaussianBlur(distorted, (0, 0), random.uniform(0.1, 1.2))
    size = np.array(pixels.shape[:2])
    for _ in range(random.integers(4)):
        (top, left), (height, width) = (
            random.integers(size),
            (size * random.uniform(0.05, 0.2, 2)).astype(int),
        )
        distorted[top : top + height, left : left + width] = random.integers(256, size=3)
    return np.asarray(distorted, np.uint8)


def student_view(
    image: LabelledImage, pixels: Pixels, window: Size, flips: tuple[bool, bool], random: np.random.Generator
) -> View:
    view = random_view(image, pixels, window, flips, random, zooms=(0.6, 1.5))
    return replace(view, pixels=_distorted(view.pixels, random))


def without_doubts(view: View) -> View:
    return View(view.pixels, view.classes[view.classes >= 0], view.boxes[view.classes >= 0])


def class_weights(views: list[View], window: Size, classes: int) -> Tensor:
    """Return views x anchors x classes: 0 inside a box in doubt, unless a sure one is there too."""
    x, y, _ = anchors_of(window).T
    weights = np.ones((len(views), len(x), classes), np.float32)
    for own, view in zip(weights, views, strict=True):
        for at in np.argsort(view.classes):
            label, (x1, y1, x2, y2) = view.classes[at], view.boxes[at]
            inside = (x1 - 4 <= x) & (x <= x2 + 4) & (y1 - 4 <= y) & (y <= y2 + 4)
            own[inside, max(label, ~label)] = label >= 0
    return torch.from_numpy(weights)
