"""A part cut out of a picture, alike for the gallery and for what is matched against it."""

from collections.abc import Sequence

import numpy as np

from fedinspect.datasets.images import Picture, Pixels, fit

MARGIN = 0.08
LONGEST_SIDE = 192


def crop(picture: Picture, box: Sequence[float]) -> Pixels:
    """`box` is x1, y1, x2, y2 in the original picture's pixels."""
    size = np.array(picture.pixels.shape[1::-1])
    low, high = np.reshape(box, (2, 2)) * size / picture.size
    margin = MARGIN * (high - low)
    start = np.rint(low - margin).clip(0, size - 1).astype(int)
    end = np.rint(high + margin).clip(start + 1, size).astype(int)
    pixels = picture.pixels[start[1] : end[1], start[0] : end[0]]
    if max(pixels.shape) <= LONGEST_SIDE:
        return pixels.copy()
    return fit(Picture(pixels, (pixels.shape[1], pixels.shape[0])), (LONGEST_SIDE, LONGEST_SIDE))
