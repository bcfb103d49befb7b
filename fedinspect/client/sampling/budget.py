"""The lab's budget as a hard limit, and the random share within it."""

import math

import numpy as np
from pydantic import Field

from fedinspect.usecase import Settings

_ONE = 10**9
"""One lab test. Whole numbers keep rounding from ever passing the limit."""


class Policy(Settings):
    budget: float = Field(0.1, ge=0, le=1)
    """The share of all parts so far that may have gone to the lab."""
    random_share: float = Field(0.1, ge=0.01, le=1)
    """Of the budget."""
    reserve: int = Field(20, ge=2, le=100_000)
    """How many unused tests are saved for a burst."""


class Budget:
    """Each part earns its share of a test, and only whole tests are spent.

    The random share is one part of each block, with a test set aside for it. So every part has the
    same known chance, however much else is being sent.
    """

    def __init__(self, policy: Policy, random: np.random.Generator) -> None:
        self._income, self._most = int(policy.budget * _ONE), policy.reserve * _ONE
        self._block = math.ceil(1 / max(policy.budget * policy.random_share, 1e-9) - 1e-9)
        self._random = random
        self._credit = 0
        self._to_come = 0
        """Parts of the block after this one."""
        self._drawn = -1

    def next_part(self) -> tuple[bool, float]:
        """Return whether the part is drawn at random, and the chance of that."""
        self._credit = min(self._credit + self._income, self._most)
        if not self._to_come:
            if self._credit < _ONE:
                return False, 0.0
            self._to_come, self._drawn = self._block, int(self._random.integers(self._block))
        self._to_come -= 1
        if drawn := self._to_come == self._drawn:
            self.spend()
        return drawn, 1 / self._block

    @property
    def free(self) -> float:
        """The tests that can be spent now, with this block's draw and the next one's still covered."""
        owed = [0, _ONE - (self._to_come + 1) * self._income]
        if 0 <= self._drawn < self._to_come:
            owed += [_ONE - (self._to_come - self._drawn) * self._income, owed[1] + _ONE]
        return (self._credit - max(owed)) / _ONE

    def spend(self) -> None:
        self._credit -= _ONE

    def recall(self, *, sent: bool) -> None:
        """Account for a past part. What was saved before the first one is forfeited."""
        self._credit = max(0, min(self._credit + self._income, self._most) - sent * _ONE)
