"""Ultralytics' loss on a batch of views, and the same for a teacher's word in place of labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from fedinspect.shared_models.detection import yolo_library as yolo
from fedinspect.shared_models.detection.augment import View
from fedinspect.shared_models.detection.network import Detector
from fedinspect.shared_models.flat_network import FlatNetwork
from fedinspect.shared_models.hardware import fast_precision


def _labels_of(views: Sequence[View]) -> dict[str, Tensor]:
    boxes = np.concatenate([view.boxes for view in views]) / np.tile(views[0].pixels.shape[1::-1], 2)
    labels = {
        "batch_idx": np.repeat(np.arange(len(views)), [len(view.classes) for view in views]),
        "cls": np.concatenate([view.classes for view in views]),
        "bboxes": np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]]),
    }
    return {name: torch.tensor(values).float() for name, values in labels.items()}


def predictions(network: FlatNetwork[Detector], views: Sequence[View]) -> dict[str, Any]:
    pixels = torch.from_numpy(np.stack([view.pixels for view in views]))
    with fast_precision(network.device):
        raw = network.module.raw(pixels.to(network.device))
    shapes = [torch.empty(0, 0, *level.shape[2:], device=network.device) for level in raw["feats"]]
    return raw | {"boxes": raw["boxes"].float(), "scores": raw["scores"].float(), "feats": shapes}


class Loss:
    def __init__(self, network: FlatNetwork[Detector], class_weights: ArrayLike = 1) -> None:
        self._network, self._criterion = network, yolo.v8DetectionLoss(network.module.yolo)
        self._criterion.class_weights = torch.tensor(class_weights, device=network.device).float()

    def __call__(self, views: Sequence[View]) -> Tensor:
        loss: Tensor = self._criterion(predictions(self._network, views), _labels_of(views))[0].sum()
        return loss


class TaughtLoss(Loss):
    def __init__(self, network: FlatNetwork[Detector]) -> None:
        super().__init__(network)
        self._criterion.bce = self._cross_entropy

    def _cross_entropy(self, logits: Tensor, of_boxes: Tensor) -> Tensor:
        targets = torch.where(of_boxes.any(dim=2, keepdim=True), of_boxes, self._beliefs)
        # Ultralytics divides by the boxes' targets alone: the fewer of them, the more all else would weigh.
        self._scale = of_boxes.sum().clamp(min=1) / targets.sum().clamp(min=1)
        return nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")

    def given(self, views: Sequence[View], beliefs: Tensor) -> Tensor:
        """Away from the views' boxes the target is not 0 but `beliefs`, views x anchors x classes."""
        self._beliefs = beliefs
        return self(views) * self._scale
