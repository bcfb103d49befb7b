"""Who takes part in each simulated round: a pure function of the seed, with no real waiting."""

from collections.abc import Collection

import numpy as np
from pydantic import Field

from fedinspect.errors import UserError
from fedinspect.usecase import Settings

USUAL_SLOWDOWN = 4.0
_JITTER = 0.25
"""The spread of the logarithm of a plant's time, from round to round."""
_MOST_ATTEMPTS = 1000


class Conditions(Settings):
    """Times are in units of a usual plant's round. Census and scoring always have every plant."""

    participation: float = Field(default=1, gt=0, le=1)
    """The share of the plants that is chosen for each round."""
    dropout: float = Field(default=0, ge=0, lt=1)
    """The chance that a chosen plant is lost in the middle of a round."""
    slow: float = Field(default=0, ge=0, le=1)
    """The share of the plants that is slow for the whole run."""
    slowdown: float | None = Field(default=None, gt=1, le=1000)
    deadline: float | None = Field(default=None, gt=0)
    """Later updates are left out. Without it, a round waits for its slowest plant."""


IDEAL = Conditions()


class Attendance(Settings):
    round: int
    """From 1."""
    counted: list[str]
    dropped: list[str]
    late: list[str]
    time: float
    """With that of any attempts in which no update arrived."""


class Rota:
    """`able` are the plants that have something to train on; a round needs one of them."""

    def __init__(
        self, conditions: Conditions, plants: Collection[str], able: Collection[str], seed: int
    ) -> None:
        self._conditions, self._seed = conditions, seed
        self._names = np.array(sorted(plants))
        self._able = np.isin(self._names, list(able or plants))
        self._chosen = _count(conditions.participation, len(plants))
        if conditions.participation < 1 and self._chosen == len(plants):
            raise UserError(
                f"--participation {conditions.participation:g} would choose all {len(plants)} plant(s) in "
                "every round. Lower it, or simulate more plants."
            )
        if not conditions.slow and (conditions.slowdown or conditions.deadline):
            raise UserError("--slowdown and --deadline are for slow plants. Give --slow as well.")
        slow = _count(conditions.slow, len(plants)) if conditions.slow else 0
        self._is_slow = np.random.default_rng([seed, 0]).permutation(len(plants)) < slow
        self.slow: list[str] = self._names[self._is_slow].tolist()

    def of(self, round_: int) -> Attendance:
        """A round in which nothing arrives is tried again, as a coordinator would."""
        conditions, count, spent = self._conditions, len(self._names), 0.0
        random, deadline = np.random.default_rng([self._seed, 1, round_]), conditions.deadline or np.inf
        for _ in range(_MOST_ATTEMPTS):
            chosen = random.permutation(count) < self._chosen
            dropped = chosen & (random.random(count) < conditions.dropout)
            times = random.lognormal(0, _JITTER * bool(conditions.slow), count)
            times[self._is_slow] *= conditions.slowdown or USUAL_SLOWDOWN
            working = chosen & ~dropped
            late = working & (times > deadline)
            spent += min(deadline, times[working if working.any() else chosen].max())
            if ((counted := working & ~late) & self._able).any():
                return Attendance(
                    round=round_ + 1,
                    counted=self._names[counted].tolist(),
                    dropped=self._names[dropped].tolist(),
                    late=self._names[late].tolist(),
                    time=round(spent, 3),
                )
        raise UserError(f"No update ever arrives in round {round_ + 1}. Lower --dropout or raise --deadline.")


def _count(share: float, plants: int) -> int:
    return max(1, int(share * plants + 0.5))
