"""Chooses the size at which regions are looked at, from sums."""

import math
from collections.abc import Iterable

import numpy as np

from fedinspect.datasets.images import Size
from fedinspect.shared_models.anomaly.settings import CELL
from fedinspect.shared_models.task import Arrays

MOST_PIXELS = {"features": 448 * 448, "pixels": 128 * 128}
SHAPES = {"regions": (1,), "log_sides": (2,)}


def count_sizes(sizes: Iterable[Size]) -> Arrays:
    logs = np.log(np.array(list(sizes), float).reshape(-1, 2))
    return {"regions": np.array([len(logs)]), "log_sides": logs.sum(axis=0)}


def choose_canvas(sums: Arrays, model: str) -> Size:
    """Return the regions' usual size, shrunk to what the model can afford."""
    sides = np.exp(sums["log_sides"] / max(1, sums["regions"][0]))
    sides *= min(1, math.sqrt(MOST_PIXELS[model] / sides.prod()))
    width, height = (int(np.clip(round(side / CELL), 4, 64)) * CELL for side in sides)
    return width, height
