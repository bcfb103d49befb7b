"""Generated defects, for where there are too few real ones to learn from or to score on."""

import math

import cv2
import numpy as np

from fedinspect.datasets.images import Pixels

_NEARBY = 16
_GRAIN_LIMITS = (8, 20)
"""Grey levels. A flaw is a few times as strong as the grain around it, taken within these."""


def _textured_place(pixels: Pixels, random: np.random.Generator) -> tuple[int, int]:
    """Return x and y of a place that is more likely on the part than on a plain background."""
    edges = np.abs(cv2.Laplacian(pixels[..., 1], cv2.CV_32F))
    odds = cv2.resize(edges, (16, 16), interpolation=cv2.INTER_AREA)[1:-1, 1:-1].ravel().astype(float) + 1e-6
    row, column = divmod(int(random.choice(len(odds), p=odds / odds.sum())), 14)
    x, y = (np.array([column, row]) + 1 + random.random(2)) / 16 * pixels.shape[1::-1]
    return int(x), int(y)


def with_flaw(pixels: Pixels, random: np.random.Generator, smallest: float) -> Pixels:
    """Return a copy with a scratch, a speck or a patch of other texture.

    Sizes are spread evenly over the octaves from a radius of `smallest` pixels, since most real flaws
    are small. The larger a flaw, the fainter it is.
    """

    def size(low: float, high: float) -> float:
        return smallest * math.exp(random.uniform(math.log(low), math.log(high)))

    (x, y), kind = _textured_place(pixels, random), random.choice(["scratch", "speck", "speck", "patch"])
    height, width = pixels.shape[:2]
    mask = np.zeros((height, width), np.uint8)
    if kind == "scratch":
        reach = size(2.5, 50) * np.exp(1j * random.uniform(0, np.pi))
        line = np.outer([-1, 0, 1], [reach.real, reach.imag]) + random.normal((x, y), abs(reach) / 10, (3, 2))
        cv2.polylines(mask, [line.astype(np.int32)], False, 255, max(1, round(size(0.6, 2))), cv2.LINE_AA)
    else:
        across = 2 * (size(2, 40) if kind == "patch" else size(1, 8))
        ellipse = (x, y), (across, across * random.uniform(1, 2.5)), random.uniform(0, 180)
        cv2.ellipse(mask, ellipse, 255, cv2.FILLED)

    nearby = pixels[max(0, y - _NEARBY) : y + _NEARBY, max(0, x - _NEARBY) : x + _NEARBY, 1]
    fading = max(0.35, (4 * smallest**2 / max(1, cv2.countNonZero(mask))) ** 0.2)
    shift = random.choice([-1, 1]) * random.uniform(3, 9) * np.clip(nearby.std(), *_GRAIN_LIMITS) * fading
    if kind != "patch":
        altered = pixels + np.float32(shift)
    elif random.random() < 0.5:
        altered = cv2.blur(pixels, (round(3.3 * smallest),) * 2) + np.float32(shift / 3)
    else:
        enlarged = cv2.resize(pixels[: height * 2 // 3, : width * 2 // 3], (width, height))
        altered = enlarged + np.float32(shift / 3)
    share = cv2.GaussianBlur(mask, (3, 3), 0.7)[..., None] / np.float32(255)
    return np.asarray((pixels * (1 - share) + altered * share).clip(0, 255), np.uint8)
