"""Extremely randomised trees, all grown together level by level, so that NumPy does the looping."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]
Floats = NDArray[np.float64]
Counts = NDArray[np.intp]

TREES = 64
_ROOTS = np.arange(TREES)
_DEEPEST = 14
_SHRINKAGE = 2.0
"""In parts: how much a node's rate leans on its parent's."""
_TRIES = (10, 20)
"""Cuts that a node chooses from: half as many as there are features, within these."""


@dataclass(frozen=True)
class Forest:
    """Node `n` leads to `left[n]` or the node after it. A leaf leads to itself."""

    feature: NDArray[np.intp]
    limit: Matrix
    left: NDArray[np.intp]
    rate: Floats
    depth: int

    def _rates_from(self, roots: NDArray[np.intp], parts: Matrix) -> Floats:
        """Return, for each part, the rate of its leaf in each of the trees in its row of `roots`."""
        nodes, flat, starts = roots, parts.ravel(), np.arange(len(parts))[:, None] * parts.shape[1]
        for _ in range(self.depth):
            nodes = self.left.take(nodes) + (
                flat.take(starts + self.feature.take(nodes)) > self.limit.take(nodes)
            )
        return self.rate.take(nodes)

    def rates(self, parts: Matrix) -> Floats:
        return np.asarray(self._rates_from(np.tile(_ROOTS, (len(parts), 1)), parts).mean(axis=1))

    def risk(self, part: Matrix) -> float:
        """The same for one part, in half the time."""
        nodes, left, feature, limit = _ROOTS, self.left, self.feature, self.limit
        for _ in range(self.depth):
            nodes = left[nodes] + (part[feature[nodes]] > limit[nodes])
        return float(self.rate[nodes].sum()) / TREES

    @classmethod
    def grow(
        cls, parts: Matrix, defective: NDArray[np.bool_], random: np.random.Generator
    ) -> tuple[Self, Floats]:
        """Also return each part's risk by the trees that did not see it."""
        count, width = parts.shape
        # Each tree leaves out the same share of good and of defective parts, and each part is left out alike.
        turns = np.empty((TREES // 4, count), int)
        turns[np.arange(TREES // 4)[:, None], np.argsort(defective + random.random(turns.shape))] = (
            np.arange(count) % 4
        )
        in_bag = (turns[:, None] != np.arange(4)[:, None]).reshape(TREES, count)
        order = np.argsort(~defective, kind="stable")
        member = order[np.nonzero(in_bag[:, order])[1]]
        usable = np.flatnonzero(np.ptp(parts, axis=0) > 0)
        tries = int(np.clip(len(usable) / 2, *_TRIES))
        flat, parent_rate = parts.ravel(), np.full(TREES, defective.mean())
        levels: list[tuple[NDArray[np.intp], Matrix, NDArray[np.intp], Floats]] = []
        first = 0
        sizes, bad = in_bag.sum(axis=1), in_bag[:, defective].sum(axis=1)
        while nodes := len(parent_rate):
            rate = (bad + _SHRINKAGE * parent_rate) / (sizes + _SHRINKAGE)
            mixed = (bad > 0) & (bad < sizes) & (len(levels) < _DEEPEST) & (len(usable) > 0)
            feature, limit = np.zeros(nodes, np.intp), np.full(nodes, np.inf, np.float32)
            left, parent_rate = first + np.arange(nodes), rate[mixed].repeat(2)
            levels.append((feature, limit, left, rate))
            first += nodes
            if not mixed.any():
                break
            member, sizes, bad = member[mixed.repeat(sizes)], sizes[mixed], bad[mixed]
            tried = random.choice(usable, (len(sizes), tries))
            feature[mixed], limit[mixed], above, all_above, bad_above = _best_cuts(
                flat, member * width, sizes, bad, tried, random
            )
            left[mixed] = first + 2 * np.arange(len(sizes))
            side = (
                np.arange(0, 2 * len(sizes), 2, dtype=np.min_scalar_type(2 * len(sizes))).repeat(sizes)
                + above
            )
            member = member.take(np.argsort(side, kind="stable"))
            sizes = np.column_stack([sizes - all_above, all_above]).ravel()
            bad = np.column_stack([bad - bad_above, bad_above]).ravel()
        feature, limit, left, rate = map(np.concatenate, zip(*levels, strict=True))
        forest = cls(feature, limit, left, rate, len(levels) - 1)
        unaware = np.nonzero(~in_bag.T)[1].reshape(count, TREES // 4)
        return forest, forest._rates_from(unaware, parts).mean(axis=1)


def _best_cuts(
    flat: Matrix, rows: Counts, sizes: Counts, bad: Counts, tried: Counts, random: np.random.Generator
) -> tuple[Counts, Matrix, NDArray[np.bool_], Counts, Counts]:
    """Return each node's feature and limit, who is above it, and how many and how many defective that are.

    `rows` are the members' places in `flat`: node by node, and in each the defective first.
    """
    starts, each = sizes.cumsum() - sizes, np.arange(len(sizes))
    # A cut falls between a defective part and a good one.
    first, good = starts[:, None], (sizes - bad)[:, None]
    picks = (bad[:, None] * random.random(tried.shape), bad[:, None] + good * random.random(tried.shape))
    one, other = (flat.take(rows.take(first + pick.astype(int)) + tried) for pick in picks)
    cuts = one + (other - one) * random.random(tried.shape, np.float32)
    node, groups = each.repeat(sizes), np.column_stack([starts, starts + bad]).ravel()

    def above(feature: Counts, limit: Matrix) -> NDArray[np.bool_]:
        return np.greater(flat.take(feature.take(node) + rows), limit.take(node))

    # One try at a time: arrays for all of them would be mapped afresh at each level, which takes far longer.
    sums = np.column_stack(
        [np.add.reduceat(above(*cut), groups, dtype=np.int32) for cut in zip(tried.T, cuts.T, strict=True)]
    )
    bad_above, all_above = sums[::2], sums[::2] + sums[1::2]
    bad_below, all_below = bad[:, None] - bad_above, sizes[:, None] - all_above
    best = (bad_above**2 / np.maximum(all_above, 1) + bad_below**2 / np.maximum(all_below, 1)).argmax(axis=1)
    cut = tried[each, best], cuts[each, best]
    return *cut, above(*cut), all_above[each, best], bad_above[each, best]
