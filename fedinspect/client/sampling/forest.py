"""Extremely randomised trees, all grown together level by level, so that NumPy does the looping."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]
Floats = NDArray[np.float64]

TREES = 64
_IN_BAG = 0.75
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

    def leaves(self, parts: Matrix) -> NDArray[np.intp]:
        """Return, for each part, its leaf in each tree."""
        nodes, flat = np.broadcast_to(np.arange(TREES), (len(parts), TREES)), parts.ravel()
        starts = np.arange(len(parts))[:, None] * parts.shape[1]
        for _ in range(self.depth):
            nodes = self.left[nodes] + (flat[starts + self.feature[nodes]] > self.limit[nodes])
        return nodes

    def rates(self, parts: Matrix) -> Floats:
        return np.asarray(self.rate[self.leaves(parts)].mean(axis=1))

    def risk(self, part: Matrix) -> float:
        """The same for one part, in half the time."""
        nodes = np.arange(TREES)
        for _ in range(self.depth):
            nodes = self.left[nodes] + (part[self.feature[nodes]] > self.limit[nodes])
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
        node, member = np.nonzero(in_bag[:, order := np.argsort(~defective, kind="stable")])
        member = order[member]
        usable = np.flatnonzero(np.ptp(parts, axis=0) > 0)
        tries = int(np.clip(len(usable) / 2, *_TRIES))
        flat, parent_rate = parts.ravel(), np.full(TREES, defective.mean())
        levels: list[tuple[NDArray[np.intp], Matrix, NDArray[np.intp], Floats]] = []
        first = 0
        while nodes := len(parent_rate):
            sizes, bad = (
                np.bincount(node, minlength=nodes),
                np.bincount(node[defective[member]], minlength=nodes),
            )
            rate = (bad + _SHRINKAGE * parent_rate) / (sizes + _SHRINKAGE)
            mixed = (bad > 0) & (bad < sizes) & (len(levels) < _DEEPEST) & (len(usable) > 0)
            feature, limit = np.zeros(nodes, np.intp), np.full(nodes, np.inf, np.float32)
            left, parent_rate = first + np.arange(nodes), rate[mixed].repeat(2)
            levels.append((feature, limit, left, rate))
            first += nodes
            if not mixed.any():
                break
            member, sizes, bad = member[mixed[node]], sizes[mixed, None], bad[mixed, None]
            starts, shape = sizes.cumsum() - sizes[:, 0], (len(sizes), tries)
            node = np.arange(len(sizes)).repeat(sizes[:, 0])
            # A cut falls between a defective part and a good one; in each node the defective come first.
            tried = random.choice(usable, shape)
            picks = (bad * random.random(shape), bad + (sizes - bad) * random.random(shape))
            one, other = (flat[member[starts[:, None] + pick.astype(int)] * width + tried] for pick in picks)
            cuts = one + (other - one) * random.random(shape, np.float32)
            above = flat[member[:, None] * width + tried[node]] > cuts[node]
            sums = np.add.reduceat(
                above, np.stack([starts, starts + bad[:, 0]], axis=1).ravel(), dtype=np.int32
            )
            bad_above, all_above = sums[::2], sums[::2] + sums[1::2]
            purity = bad_above**2 / all_above.clip(1) + (bad - bad_above) ** 2 / (sizes - all_above).clip(1)
            best, each = purity.argmax(axis=1), np.arange(len(sizes))
            feature[mixed], limit[mixed], left[mixed] = tried[each, best], cuts[each, best], first + 2 * each
            node = 2 * node + above[np.arange(len(node)), best[node]]
            order = np.argsort(node.astype(np.uint16), kind="stable")
            node, member = node[order], member[order]
        feature, limit, left, rate = map(np.concatenate, zip(*levels, strict=True))
        forest = cls(feature, limit, left, rate, len(levels) - 1)
        return forest, (forest.rate[forest.leaves(parts)] * ~in_bag.T).sum(axis=1) / (TREES / 4)
