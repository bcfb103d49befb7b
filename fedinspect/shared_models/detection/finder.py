"""A detector's graph, ready to find boxes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fedinspect.datasets.images import Picture, Size, fit, pad
from fedinspect.shared_models.detection.boxes import LOWEST_CONFIDENCE, Detections, decode_boxes
from fedinspect.shared_models.runtime import Engine


class Finder:
    def __init__(self, graph: bytes, inference: Mapping[str, Any], *, bulk: bool = False) -> None:
        width, height = inference["image_size"]
        self.canvas: Size = (width, height)
        self.thresholds = np.array(inference["thresholds"])
        self._engine = Engine(graph, bulk=bulk)

    def detect(self, picture: Picture, lowest: float = LOWEST_CONFIDENCE) -> Detections:
        distances, logits = self._engine(pad(fit(picture, self.canvas), self.canvas)[None])
        return decode_boxes(distances[0], logits[0], self.canvas, picture.size, lowest)
