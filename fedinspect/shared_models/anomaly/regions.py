"""Cuts the regions of interest out of a frame, so that a shaking camera does not matter."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from fedinspect.datasets.images import Picture, Pixels, Size
from fedinspect.errors import UserError
from fedinspect.shared_models.release import GRAPH, Release

PARTS = ("detector.json", "detector.onnx")
MARGIN = 0.15
"""Added on each side, as a share of the box."""


@dataclass(frozen=True)
class Region:
    box: tuple[int, int, int, int]
    """x1, y1, x2, y2 in the original picture's pixels."""
    pixels: Pixels

    def at(self, canvas: Size) -> Pixels:
        """Return the pixels at working size. Averaging keeps noise from showing as texture."""
        shrinks = self.pixels.shape[1] * self.pixels.shape[0] >= canvas[0] * canvas[1]
        method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
        return np.asarray(cv2.resize(self.pixels, canvas, interpolation=method), np.uint8)


def whole(picture: Picture) -> list[Region]:
    return [Region((0, 0, *picture.size), picture.pixels)]


def detector_parts(release_folder: Path) -> dict[str, bytes]:
    """Return what an anomaly release keeps of a detector's."""
    release = Release.open(release_folder)
    if release.manifest.usecase["task"] != "detection":
        raise UserError(f"{release_folder} is not the release of a detector.")
    settings = release.manifest.inference | {"classes": release.manifest.usecase["classes"]}
    return dict(zip(PARTS, (json.dumps(settings).encode(), release.part(GRAPH)), strict=True))


def pin_of(parts: Mapping[str, bytes]) -> str:
    return hashlib.sha256(b"\0".join(parts[name] for name in PARTS)).hexdigest()


class Regions:
    """Every box that the detector finds is a region, whatever its class."""

    def __init__(self, parts: Mapping[str, bytes], pin: str, fewest: int, *, bulk: bool = False) -> None:
        from fedinspect.shared_models.detection.finder import Finder  # loads the runtime

        if pin_of(parts) != pin:
            raise UserError("The detector is not the one that the use case pins.")
        settings = json.loads(parts[PARTS[0]])
        self._finder, self._roles, self._fewest = (
            Finder(parts[PARTS[1]], settings, bulk=bulk),
            settings["classes"],
            fewest,
        )

    def find(self, picture: Picture) -> tuple[list[Region], str]:
        """Return the regions of a picture at full size, and what is missing, if anything."""
        found = self._finder.detect(picture, self._finder.thresholds.min())
        sure = found.confidences >= self._finder.thresholds[found.classes]
        boxes = found.boxes[sure]
        margins = np.tile(boxes[:, 2:] - boxes[:, :2], 2) * MARGIN * (-1, -1, 1, 1)
        corners = (boxes + margins).round().clip(0, np.tile(picture.size, 2)).astype(int).tolist()
        regions = [
            Region((x1, y1, x2, y2), picture.pixels[y1:y2, x1:x2])
            for x1, y1, x2, y2 in corners
            if x2 > x1 and y2 > y1
        ]
        absent = [
            name
            for label, (name, role) in enumerate(self._roles.items())
            if role == "required" and label not in found.classes[sure]
        ]
        if absent:
            return regions, f"{', '.join(absent)} is missing"
        too_few = len(regions) < self._fewest
        return regions, f"{len(regions)} of {self._fewest} regions found" if too_few else ""
