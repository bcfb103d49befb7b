"""Integers in a ring just large enough for the sum over all plants, packed tightly."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

MAX_PLANTS = 1000
FEWEST_LEVELS = 2
"""A plant sends -2 to 2 at the least. With its error carried forward, finer steps gain nothing."""

Integers = NDArray[np.signedinteger[Any]]
Packed = NDArray[np.uint8]


@dataclass(frozen=True)
class Ring:
    bits: int
    levels: int
    """Each plant's values lie within plus and minus this, so that their sum cannot wrap."""

    @classmethod
    def for_plants(cls, plants: int, *, least_bits: int = 4) -> Self:
        rings = (cls(bits, (2 ** (bits - 1) - 1) // plants) for bits in (4, 8, 16, 32) if bits >= least_bits)
        return next(ring for ring in rings if ring.levels >= FEWEST_LEVELS)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"<i{max(1, self.bits // 8)}")

    def packed_size(self, count: int) -> int:
        return (count * self.bits + 7) // 8

    def pack(self, values: Integers) -> Packed:
        """With 4 bits, the first half of the values takes the low nibbles and the rest the high."""
        raw = values.astype(self.dtype, copy=False).view(np.uint8)
        if self.bits > 4:
            return raw
        half = self.packed_size(len(values))
        packed = raw[:half] & np.uint8(15)
        packed[: len(raw) - half] |= raw[half:] * np.uint8(16)
        return packed

    def unpack(self, packed: Packed, count: int) -> Integers:
        if self.bits > 4:
            return packed.view(self.dtype)
        high = np.concatenate([packed * np.uint8(16), packed[: count - len(packed)]]).view(np.int8)
        high >>= 4
        return high
