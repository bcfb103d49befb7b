"""Named statistics as one array of 64-bit fixed point, whose sum is exact in any order."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from fedinspect.shared_models.task import Arrays

UNIT = 2.0**24

Shapes = Mapping[str, tuple[int, ...]]


def length(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes.values()))


def limit(plants: int) -> int:
    """Return the largest integer that a plant may send without the sum wrapping."""
    return 2**62 // plants


def to_fixed(statistics: Arrays, shapes: Shapes, plants: int) -> NDArray[np.int64]:
    flat = np.concatenate(
        [statistics[name].reshape(shape).ravel() for name, shape in shapes.items()], dtype=float
    )
    scaled = np.rint(flat * UNIT)
    if not (np.abs(scaled) < limit(plants)).all():
        raise FloatingPointError("a statistic is not finite, or too large")
    return scaled.astype(np.int64)


def from_fixed(integers: NDArray[np.int64], shapes: Shapes) -> Arrays:
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
    parts = np.split(integers / UNIT, ends[:-1])
    return {name: part.reshape(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}
