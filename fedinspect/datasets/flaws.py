"""Generated defects, for where there are too few real ones to learn from or to score on."""

import cv2
import numpy as np

from fedinspect.datasets.images import Pixels


def with_flaw(pixels: Pixels, random: np.random.Generator) -> Pixels:
    """Return a copy with a scratch, stain, smear or displaced patch, where the picture has texture."""
    height, width = pixels.shape[:2]
    side = max(128, min(height, width))  # in small pictures, flaws must still be some pixels wide
    texture = cv2.resize(
        np.abs(cv2.Laplacian(pixels[..., 1], cv2.CV_32F)), (16, 16), interpolation=cv2.INTER_AREA
    )
    odds = texture[1:-1, 1:-1].ravel().astype(float) + 1e-6
    row, column = divmod(int(random.choice(len(odds), p=odds / odds.sum())), 14)
    centre = (np.array([column, row]) + 1 + random.random(2)) / 16 * (width, height)

    mask, kind = np.zeros((height, width), np.uint8), random.integers(4)
    if kind == 0:
        reach = side * random.uniform(0.08, 0.3) * np.exp(1j * random.uniform(0, np.pi))
        points = (
            centre + np.outer([-1, 0, 1], [reach.real, reach.imag]) + random.normal(0, side * 0.015, (3, 2))
        )
        cv2.polylines(
            mask,
            [points.astype(np.int32)],
            False,
            255,
            max(1, round(side * random.uniform(0.005, 0.02))),
            cv2.LINE_AA,
        )
    else:
        axes = np.maximum(2, side * random.uniform(0.02, 0.1, 2))
        cv2.ellipse(mask, (centre.tolist(), (2 * axes).tolist(), random.uniform(0, 180)), 255, cv2.FILLED)

    if kind < 2:
        altered = pixels + np.float32(random.choice([-1, 1]) * random.uniform(25, 90))
    elif kind == 2:
        altered = cv2.blur(pixels, (max(5, side // 12),) * 2) + np.float32(random.uniform(-25, 25))
    else:
        altered = np.roll(pixels, random.integers(side // 8, side // 2, 2), (0, 1)) + np.float32(
            random.uniform(-30, 30)
        )
    share = cv2.blur(mask, (2, 2))[..., None] / np.float32(255)
    return np.asarray((pixels * (1 - share) + altered * share).clip(0, 255), np.uint8)
