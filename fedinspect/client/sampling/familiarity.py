"""Whether a part is unlike all that the lab has seen, or all but the same as one that it was just sent."""

from collections import deque

import numpy as np

from fedinspect.client.sampling.forest import Matrix
from fedinspect.client.sampling.recent import Recent

_SENT_KEPT = 64
_FEWEST = 20
"""Parts that must have been seen before one can be called unlike them."""
_TREND_PARTS = 40
_FAR_OUT, _MOVED, _FRONTIER = 2.5, 0.6, 0.75
"""In standard deviations: the least that is new, a shift of production, and how far behind the furthest
known part one is still at the front of that shift."""
_APART = 1.3
_SHARES = (0.08, 0.4)
"""About how much of the budget new parts may take: while production is steady, and while it moves."""


def is_duplicate(part: Matrix, others: Matrix, spread: Matrix) -> bool:
    """Tell whether another has about the same score and features. `spread` is each feature's usual one."""
    features, score = part[:-2], part[-2]
    if not len(others) or not len(features):
        return False
    used = max(1, int(np.count_nonzero(features)))
    tolerance = min(max(0.02 * float(spread @ spread), 0.02**2 * used), 0.1**2 * used)
    alike = others[np.abs(others[:, -2] - score) <= 0.02 + 0.05 * abs(score), :-2] - features
    return bool((np.einsum("ij,ij->i", alike, alike) <= tolerance).any())


class Familiarity:
    """A slow drift never makes a part unlike the one before it, so parts are held against the lab's.

    A part is new if it is far from each of those, or further out than all of them: in one feature, or in
    the direction that production is moving.
    """

    def __init__(self, width: int, budget: float) -> None:
        self._budget = budget
        self._labelled = np.zeros((0, width), np.float32)
        self._sent: deque[tuple[int, Matrix]] = deque(maxlen=_SENT_KEPT)
        self._distances, self._excesses = Recent(), Recent()
        self._centre, self._spread, self._trend = np.zeros((3, width - 2), np.float32)
        self._scale = np.ones(width - 2, np.float32)
        self._gather()

    def _gather(self) -> None:
        self._just_sent = np.array([part for _, part in self._sent], np.float32).reshape(
            -1, self._labelled.shape[1]
        )
        self._known = np.vstack([self._labelled, self._just_sent])[:, :-2] - self._centre
        self._norms = np.einsum("ij,ij->i", self._known, self._known)
        self._low, self._high = self._known.min(axis=0, initial=0), self._known.max(axis=0, initial=0)

    def rest_on(self, recent: Matrix, labelled: Matrix | None = None) -> None:
        """Take the centre and the scale from the labelled parts, with recent ones while those are few."""
        self._labelled = self._labelled if labelled is None else labelled
        usual = self._labelled if len(self._labelled) >= 100 else np.vstack([self._labelled, recent])
        self._centre, self._spread = usual[:, :-2].mean(axis=0), usual[:, :-2].std(axis=0)
        self._scale = self._spread.clip(max(1e-3, 0.1 * self._spread.max(initial=0)))
        self._gather()

    def note_sent(self, part: Matrix, number: int) -> None:
        self._sent.append((number, part))
        self._gather()

    def is_duplicate(self, part: Matrix, since: float) -> bool:
        count = sum(number >= since for number, _ in self._sent)
        return is_duplicate(part, self._just_sent[len(self._sent) - count :], self._spread)

    def is_new(self, part: Matrix, *, to_release: bool) -> bool:
        """Call it once for every part. `to_release` says that the release knows nothing like it."""
        features, seen = part[:-2], self._excesses.added
        self._trend += (features - self._trend) / min(seen + 1, _TREND_PARTS)
        offsets, shift = features - self._centre, (self._trend - self._centre) / self._scale
        beyond = (offsets > self._high) | (offsets < self._low)
        excess = float((np.abs(offsets) / self._scale).max(initial=0, where=beyond))
        moving = min(seen, len(self._known)) >= _FEWEST and np.abs(shift).max(initial=0) > _MOVED
        if moving:
            heading = shift * np.abs(shift) / self._scale
            known, own = self._known @ heading, float(offsets @ heading)
            if own > known.max() - _FRONTIER * (spread := max(float(known.std()), 1e-9)):
                excess = max(excess, own / spread)
        rate = self._budget * (_SHARES[1] if moving else _SHARES[0])
        far_out = (
            excess > _FAR_OUT
            and seen >= _FEWEST
            and self._excesses.share_above(excess) <= max(rate, 1 / seen)
        )
        self._excesses.add(excess)
        if not len(self._known):
            return to_release or far_out

        distance = max(0, float((self._norms - 2 * (self._known @ offsets)).min() + offsets @ offsets)) ** 0.5
        distances = self._distances
        if distances.added < _FEWEST:
            apart = to_release
        elif to_release:
            apart = distances.share_above(distance) <= 0.25
        else:
            apart = distances.share_above(distance / _APART) <= max(rate, 1 / distances.added)
        distances.add(distance)
        return bool(far_out or apart)
