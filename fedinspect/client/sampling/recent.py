"""What the last parts were like, which gives every measure its scale."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

LENGTH = 512


class Recent:
    """The last values or rows, in no order."""

    def __init__(self, *shape: int) -> None:
        self._kept, self.added = np.zeros((LENGTH, *shape), np.float32), 0

    def add(self, value: ArrayLike) -> None:
        self._kept[self.added % LENGTH] = value
        self.added += 1

    @property
    def values(self) -> NDArray[np.float32]:
        return self._kept[: self.added]

    def share_above(self, value: float) -> float:
        """A tie counts half, and so does the value itself."""
        values, value32 = self.values, np.float32(value)
        return (np.count_nonzero(values > value32) + np.count_nonzero(values >= value32) + 1) / (
            2 * len(values) + 2
        )
