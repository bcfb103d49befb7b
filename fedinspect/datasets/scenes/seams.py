"""Weld seams as a laser sensor's 16-bit intensity scans."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

HEIGHT = 32


def scan(
    style: int, random: np.random.Generator, *, defective: bool
) -> tuple[NDArray[np.uint16], int | None]:
    """Return a scan and where along it the flaw is. Each style has its own ripples and width."""
    length = int(random.integers(320, 640))
    y, x = np.mgrid[:HEIGHT, :length].astype(float)
    wander = cv2.resize(random.normal(0, 0.8, (1, length // 80)), (length, 1), interpolation=cv2.INTER_CUBIC)
    across = (y - HEIGHT / 2 - wander) / (7 + style)
    bead = np.exp(-(across**4))
    ripples = np.sin(2 * np.pi * (x + 4 * across**2) / (5 + 2 * style + random.uniform(-0.3, 0.3)))

    place = int(random.integers(20, length - 20)) if defective else None
    if place is not None:
        spread = [(2.5, 2.5), (7, 30), (9, 1.3)][random.integers(3)]  # a pore, a gap, an undercut
        offset = y - HEIGHT / 2 - random.uniform(-4, 4)
        bead *= 1 - np.exp(-((((x - place) / spread[0]) ** 2 + (offset / spread[1]) ** 2) ** 2))
    light = 0.2 + bead * (0.55 + 0.12 * ripples) + random.normal(0, 0.025, x.shape)
    return (light.clip(0, 1) * random.uniform(20_000, 60_000)).astype(np.uint16), place


def write_seams(folder: Path, style: int, good: int, defective: int, seed: int) -> None:
    for index in range(good + defective):
        pixels, _ = scan(style, np.random.default_rng([seed, style, index]), defective=index >= good)
        file = folder / ("nok" if index >= good else "ok") / f"generated-{style}-{index:04}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(cv2.imencode(".png", pixels)[1].tobytes())
