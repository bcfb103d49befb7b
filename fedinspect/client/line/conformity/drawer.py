"""The embeddings of one part's examples, and their vote on a crop's variant."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedinspect.usecase import name_key

VOTERS = 3
_USUAL = 0.95
"""The share of a part's examples that must count as like another of their own variant."""
_ENOUGH = 20
"""Examples from which that share can be told."""
_NEGLIGIBLE = 0.001
"""A direction that holds less than this share of the scatter within variants is hardly shrunk."""
_SAMPLE = 300
_FOLDS = 3

Vector = NDArray[np.float32]
Names = NDArray[np.str_]


@dataclass(frozen=True)
class Match:
    variant: str
    distance: float
    """To the nearest example."""
    familiar: bool
    """If not, the crop is unlike any example, and `variant` is only the least unlike."""


class _Whitening:
    """Shrinks the directions in which pictures of one variant differ: the angle, the light, the paint around.

    These would otherwise outweigh the small thing that makes a variant.
    """

    def __init__(self, vectors: Vector, variants: Names) -> None:
        scatter = vectors.copy()
        for variant in set(variants):
            scatter[variants == variant] -= vectors[variants == variant].mean(axis=0)
        spreads, mixtures = np.linalg.eigh((scatter @ scatter.T).astype(np.float64))
        kept = spreads > 1e-4 * spreads.sum() + 1e-9
        self._directions = (mixtures[:, kept] / np.sqrt(spreads[kept])).T.astype(np.float32) @ scatter
        self._cuts = (1 - (1 + spreads[kept] / (_NEGLIGIBLE * spreads.sum())) ** -0.5).astype(np.float32)

    def __call__(self, vectors: Vector) -> Vector:
        return np.asarray(vectors - (vectors @ self._directions.T * self._cuts) @ self._directions)


def _distances(these: Vector, those: Vector) -> Vector:
    squares = np.einsum("ij,ij->i", these, these)[:, None] + np.einsum("ij,ij->i", those, those)
    return np.asarray(np.sqrt((squares - 2 * these @ those.T).clip(0)))


def _held_out_distances(vectors: Vector, variants: Names) -> tuple[Vector, Vector]:
    """From examples to the nearest of their own variant, and of another, as if each were a new crop."""
    own, other = [np.empty(0, np.float32)], [np.empty(0, np.float32)]
    for fold in range(min(_FOLDS, len(vectors)) if len(vectors) > 1 else 0):
        out = np.arange(len(vectors)) % _FOLDS == fold
        whitened = _Whitening(vectors[~out], variants[~out])(vectors)
        distances = _distances(whitened[out], whitened[~out])
        distances[_distances(vectors[out], vectors[~out]) < 0.01] = np.inf  # copies
        same = variants[out, None] == variants[~out]
        for found, kin in ((own, same), (other, ~same)):
            nearest = np.where(kin, distances, np.inf).min(axis=1)
            found.append(nearest[np.isfinite(nearest)])
    return np.concatenate(own), np.concatenate(other)


class Drawer:
    def __init__(self, variants: Sequence[str], vectors: Sequence[Vector]) -> None:
        self._names, self._variants = variants, np.array([name_key(name) for name in variants])
        stacked, sample = np.stack(vectors), slice(None, None, 1 + len(vectors) // _SAMPLE)
        self._whiten = _Whitening(stacked[sample], self._variants[sample])
        self._vectors = self._whiten(stacked)
        self.own, self._other = _held_out_distances(stacked[sample], self._variants[sample])

    def reach(self, own_elsewhere: Vector) -> float:
        """Return the distance beyond which a crop is unlike an example.

        With few examples, it lies halfway to where the other variants are. What they cannot tell at all is
        taken from the other parts.
        """
        own = self.own if len(self.own) else own_elsewhere
        usual = float(np.quantile(own, _USUAL)) if len(own) else 0.1
        if len(self.own) >= _ENOUGH:
            return usual
        other = float(np.median(self._other)) if len(self._other) else 2 * usual
        return max(usual, (usual + other) / 2) if len(self.own) else min(other, usual + other) / 2

    def match(self, vector: Vector, reach: float) -> Match:
        """Nearer examples have more say, so that a variant with few pictures is less often outvoted."""
        (distances,) = _distances(self._whiten(vector[None]), self._vectors)
        nearest = np.argsort(distances)[:VOTERS]
        votes: dict[str, float] = defaultdict(float)
        for at in nearest:
            votes[self._variants[at]] += 1 / (distances[at] ** 2 + 1e-6)
        winner = next(at for at in nearest if votes[self._variants[at]] == max(votes.values()))
        return Match(self._names[winner], float(distances[nearest[0]]), bool(distances[winner] <= reach))
