"""A mean teacher: a slow average of the shared model labels a plant's unlabelled images (Liu et al. 2021).

Its sure boxes are taught like labels. Everywhere else the student learns the teacher's own confidence. Taught
as background, a part that the teacher half sees would fade with each round, until its class is lost.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor

from fedinspect.datasets.labelled import LabelledImage
from fedinspect.shared_models.detection.augment import View
from fedinspect.shared_models.detection.boxes import SAME_PLACE, Detections, strongest_apart
from fedinspect.shared_models.detection.loss import predictions
from fedinspect.shared_models.detection.network import Detector
from fedinspect.shared_models.flat_network import FlatNetwork
from fedinspect.shared_models.task import Arrays, SharedModel, Vector

MEMORY = "teacher"
SPAN = 0.05
"""The share of a run's rounds that the teacher averages over."""
BEGINS = 0.5
"""The share of the rounds after which a new model knows enough to teach. BatchNorm is frozen by then."""
ZOOM = (0.6, 1.5)
SHARPENING = 1.25
"""The power to which its confidence is raised. Sure boxes only ever pull up, so doubts must sink a little."""
_MOST_HIDDEN = 0.25


def next_teacher(memory: Arrays, model: SharedModel, rounds: int) -> Vector:
    """It averages what all plants have learnt, and so moves once a round."""
    if MEMORY not in memory:
        return model.weights.copy()
    return np.asarray(memory[MEMORY] + (model.weights - memory[MEMORY]) / max(2, SPAN * rounds), np.float32)


def pseudo_labelled(image: LabelledImage, found: Detections, threshold: float) -> LabelledImage:
    """Return the image with the boxes from the threshold up; of two on one object, the stronger."""
    sure = strongest_apart(found.boxes, found.confidences * (found.confidences >= threshold), SAME_PLACE)
    shares = found.boxes[sure] / np.tile(image.size, 2)
    return replace(image, classes=found.classes[sure], boxes=shares, crowd=np.zeros(len(sure), bool))


def beliefs(teacher: FlatNetwork[Detector], views: Sequence[View]) -> Tensor:
    """Return its confidence as views x anchors x classes."""
    with torch.no_grad(), teacher.frozen_norms_folded():
        return torch.sigmoid(predictions(teacher, views)["scores"].mT)


def for_student(view: View, random: np.random.Generator) -> View:
    """The student learns most where it sees worse than the teacher did.

    It must still see each part, or it learns to infer parts from their neighbours, and finds absent ones.
    """
    grey = np.full((3, 3), 1 / 3)
    mixing = (grey + random.uniform(0.6, 1.4) * (np.eye(3) - grey)) * random.uniform(0.85, 1.15, (3, 1))
    pixels = cv2.transform(view.pixels, mixing * random.uniform(0.7, 1.3))
    if random.random() < 0.5:
        pixels = cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.1, 1))
    size, low, high = np.array(pixels.shape[1::-1]), view.boxes[:, :2], view.boxes[:, 2:]
    for _ in range(random.integers(5)):
        start = random.integers(size)
        end = start + (size * random.uniform(0.05, 0.2, 2)).astype(int)
        hidden = (np.minimum(high, end) - np.maximum(low, start)).clip(0).prod(axis=1)
        if (hidden <= _MOST_HIDDEN * (high - low).prod(axis=1)).all():
            pixels[start[1] : end[1], start[0] : end[0]] = random.integers(256, size=3)
    return replace(view, pixels=np.asarray(pixels, np.uint8))
