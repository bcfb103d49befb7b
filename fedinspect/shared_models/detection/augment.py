"""Varied training views of a labelled image."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from fedinspect.datasets.images import PADDING, Pixels, Size
from fedinspect.datasets.labelled import LabelledImage

MAX_WINDOW = 640
"""Larger images are trained on in windows, at full working scale, and inspected whole."""
ZOOM = (0.75, 1.25)
SHIFT = 0.1
CONTRAST = 0.25
BRIGHTNESS = 20
LEAST_VISIBLE = 0.25


def window_of(canvas: Size) -> Size:
    return min(canvas[0], MAX_WINDOW), min(canvas[1], MAX_WINDOW)


@dataclass(frozen=True)
class View:
    pixels: Pixels
    classes: NDArray[np.int64]
    boxes: NDArray[np.float64]
    """x1, y1, x2, y2 in the view's pixels."""


def random_view(
    image: LabelledImage,
    pixels: Pixels,
    window: Size,
    flips: tuple[bool, bool],
    random: np.random.Generator,
    zooms: tuple[float, float] = ZOOM,
) -> View:
    """Zoom, mirror, shift and cut in one warp. `pixels` is the image at working size."""
    size, frame = np.array(pixels.shape[1::-1]), np.array(window)
    classes, boxes = image.classes, image.boxes * np.tile(size, 2)
    zoom = random.uniform(*zooms)
    scale = zoom * np.where(np.array(flips) & (random.random(2) < 0.5), -1, 1)

    centre = size / 2 + random.uniform(-SHIFT, SHIFT, 2) * frame
    if (size > frame).any():
        # Most windows hold a box: small defects would otherwise hardly be seen.
        spot = random.uniform(0, size)
        if len(boxes) and random.random() < 0.75:
            box = boxes[random.integers(len(boxes))]
            spot = (box[:2] + box[2:]) / 2 + random.uniform(-0.4, 0.4, 2) * frame / zoom
        margin = np.minimum(frame / zoom * (0.5 - SHIFT), size / 2)
        centre = np.where(size > frame, spot.clip(margin, size - margin), centre)
    offset = frame / 2 - scale * centre

    gain, bias = 1 + random.uniform(-CONTRAST, CONTRAST), random.uniform(-BRIGHTNESS, BRIGHTNESS)
    tones = (np.arange(256) * gain + bias).clip(0, 255).astype(np.uint8)
    # OpenCV counts from the centres of pixels, and boxes from their corners.
    warp = np.column_stack([np.diag(scale), offset + (scale - 1) / 2])
    warped = cv2.warpAffine(pixels, warp, window, borderValue=(PADDING,) * 3)

    corners = np.sort(boxes.reshape(-1, 2, 2) * scale + offset, axis=1)
    inside = corners.clip(0, frame)
    whole, seen = corners[:, 1] - corners[:, 0], inside[:, 1] - inside[:, 0]
    kept = (seen >= 1).all(axis=1) & (
        seen.prod(axis=1) >= LEAST_VISIBLE * np.minimum(whole, frame).prod(axis=1)
    )
    return View(np.asarray(cv2.LUT(warped, tones), np.uint8), classes[kept], inside[kept].reshape(-1, 4))
