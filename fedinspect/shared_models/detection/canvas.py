"""Chooses the image size from the data, out of histograms that plants can add."""

import math
from collections.abc import Sequence

import numpy as np

from fedinspect.datasets.images import Size
from fedinspect.datasets.labelled import LabelledImage
from fedinspect.shared_models.detection.settings import MAX_SIDE, STRIDE
from fedinspect.shared_models.task import Arrays

SIDE_LIMITS = (96, 320)
"""The long side is at least the first, and above the second only for the sake of small boxes."""
VISIBLE_SIZE = 16
VISIBLE_WIDTH = 3
"""Pixels that a box needs: as the side of a square of its area, and across."""
VISIBLE_SHARE = 0.9
"""Of each class's boxes."""

_BINS = MAX_SIDE // STRIDE + 1


def canvas_shapes(classes: int) -> dict[str, tuple[int, ...]]:
    return {"long_sides": (_BINS,), "needed_sides": (classes, _BINS), "log_aspect": (1,)}


def count_sizes(images: Sequence[LabelledImage], classes: int) -> Arrays:
    counts = {name: np.zeros(shape) for name, shape in canvas_shapes(classes).items()}
    for image in images:
        native = min(max(image.size), MAX_SIDE)
        counts["long_sides"][math.ceil(native / STRIDE)] += 1
        counts["log_aspect"] += math.log(image.size[0] / image.size[1])
        extents = (image.boxes[:, 2:] - image.boxes[:, :2]) * image.size / max(image.size)
        needed = np.maximum(VISIBLE_SIZE / np.sqrt(extents.prod(axis=1)), VISIBLE_WIDTH / extents.min(axis=1))
        bins = np.ceil(needed.clip(max=native) / STRIDE).astype(int)
        np.add.at(counts["needed_sides"], (image.classes, bins), 1)
    return counts


def choose_canvas(counts: Arrays) -> Size:
    """Return the smallest size, in the images' usual shape, at which small boxes stay visible."""

    def quantile(histogram: np.ndarray, share: float) -> int:
        return int(np.searchsorted(histogram.cumsum(), share * histogram.sum())) * STRIDE

    needed = max(quantile(histogram, VISIBLE_SHARE) for histogram in counts["needed_sides"])
    long = max(needed, int(np.clip(quantile(counts["long_sides"], 0.5), *SIDE_LIMITS)))
    log_aspect = float(counts["log_aspect"][0] / max(counts["long_sides"].sum(), 1))
    short = max(64, math.ceil(long / math.exp(abs(log_aspect)) / STRIDE - 0.1) * STRIDE)
    return (long, short) if log_aspect >= 0 else (short, long)
