"""From the two maps of a region to its heat map and its score. Needs no torch."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

RECONSTRUCTION_SHARE = 0.1
WORST_SHARE = 0.04


def heat_of(maps: NDArray[Any], scales: ArrayLike) -> NDArray[np.float64]:
    """Blend surprise and reconstruction error, each in standard deviations of good parts' cells."""
    mean, spread = np.asarray(scales)[..., None, None]
    return np.tensordot([1 - RECONSTRUCTION_SHARE, RECONSTRUCTION_SHARE], (maps - mean) / spread, 1)


def score_of(heat: NDArray[np.float64]) -> float:
    return float(np.sort(heat, axis=None)[-math.ceil(heat.size * WORST_SHARE) :].mean())
