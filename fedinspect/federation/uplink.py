"""A plant's change of the weights as a few integer levels, on one public scale."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from fedinspect.federation.ring import Integers, Ring
from fedinspect.shared_models.task import Reach, Vector

CHUNK = 1 << 16
"""Weights worked on at a time, so that the several passes over them stay in the cache."""
DIVERGED = 8
"""In reaches. Adam's longest possible step is 2.4 times its learning rate."""
_UNQUANTISED_RANGE = 32
"""In reaches. Adam's longest possible step is within this, so nothing is clipped."""


@dataclass(frozen=True)
class Scale:
    ring: Ring
    reach: Reach
    level: float
    """One integer level, as a share of the reach."""

    @classmethod
    def public(cls, reach: Reach, plants: int, *, quantise: bool) -> Self:
        if quantise:
            ring = Ring.for_plants(plants)
            return cls(ring, reach, 1 / ring.levels)
        # float32 holds whole numbers up to 2**24 exactly.
        ring = Ring(32, min(2**24, Ring.for_plants(plants, least_bits=32).levels))
        return cls(ring, reach, _UNQUANTISED_RANGE / ring.levels)

    @property
    def count(self) -> int:
        return sum(self.reach.sizes)

    def _chunks(self) -> Iterator[tuple[slice, np.float32]]:
        start = 0
        for size, distance in zip(self.reach.sizes, self.reach.distances, strict=True):
            for first in range(start, start + size, CHUNK):
                yield (slice(first, min(first + CHUNK, start + size)), np.float32(distance * self.level))
            start += size

    def quantise(self, delta: Vector, weight: float, carry: Vector | None) -> tuple[Integers, Vector]:
        """Return the integers to send, and the error to carry into the next round."""
        if not 0 <= weight <= 1:
            raise FloatingPointError("the weight of the update is not between 0 and 1")
        integers, left = np.empty(self.count, self.ring.dtype), np.empty(self.count, np.float32)
        if not weight:  # a plant with nothing to add keeps its carried error to itself
            return np.zeros_like(integers), np.zeros_like(left) if carry is None else carry
        for chunk, step in self._chunks():
            farthest = DIVERGED * float(step) / self.level
            if not -farthest <= delta[chunk].min() <= delta[chunk].max() <= farthest:
                raise FloatingPointError("a weight is not finite, or moved further than training can move it")
            wanted = delta[chunk] * np.float32(weight)
            if carry is not None:
                wanted += carry[chunk]
            levels = np.rint(wanted / step).clip(-self.ring.levels, self.ring.levels)
            integers[chunk] = levels
            # A larger backlog would go on pushing a weight long after its gradient has turned.
            np.clip(wanted - levels * step, -step, step, out=left[chunk])
        return integers, left

    def mean(self, total: Integers, weight: float) -> Vector:
        """Return the weighted mean of the plants' changes, from the sums of integers and weights."""
        mean = np.empty(self.count, np.float32)
        for chunk, step in self._chunks():
            np.multiply(total[chunk], step / np.float32(weight), out=mean[chunk], dtype=np.float32)
        return mean
