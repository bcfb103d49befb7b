"""From what a network says of a region to its heat map and its score. Needs no torch."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fedinspect.datasets.flaws import with_flaw
from fedinspect.datasets.images import Pixels, Size
from fedinspect.shared_models.anomaly.mixture import Cells, Mixture
from fedinspect.shared_models.anomaly.settings import CELL, REDUCTIONS, AnomalyUseCase
from fedinspect.shared_models.task import Arrays

MIXTURES = "mixture.safetensors"
RECONSTRUCTION_SHARES = {"features": 0.05, "pixels": 0.5}
BORDER_WEIGHT = 0.7
"""Features at the border come partly from padding, and vary more among good parts."""
WORST_SHARE = 0.02
COARSE_COMPONENTS = 16

Heat = NDArray[np.float64]


@dataclass(frozen=True)
class Level:
    """One resolution at which a region is described. Each has its own mixture."""

    name: str
    rows: slice
    """Its cells among those that the network gives."""
    grid: tuple[int, int]
    components: int
    axes: int


def levels_of(usecase: AnomalyUseCase, canvas: Size) -> list[Level]:
    """A part's fine details need many components. At smaller sizes, a few with many axes carry over
    better to surfaces that differ from part to part."""
    levels, start = list[Level](), 0
    for reduction in REDUCTIONS if usecase.model == "features" else (1,):
        height, width = (math.ceil(side / CELL / reduction) for side in canvas[::-1])
        rows = slice(start, start := start + height * width)
        size = (
            (usecase.components, 24) if reduction == 1 else (min(usecase.components, COARSE_COMPONENTS), 96)
        )
        levels.append(Level(f"level{len(levels)}", rows, (height, width), *size))
    return levels


class Scorer:
    def __init__(self, usecase: AnomalyUseCase, canvas: Size, facts: Arrays) -> None:
        self._levels, self._facts = levels_of(usecase, canvas), facts
        self._mixtures = [Mixture.of(facts, level.name) for level in self._levels]
        share, levels = RECONSTRUCTION_SHARES[usecase.model], len(self._levels)
        self._shares = [share, *[(1 - share) / levels] * levels]
        self._border = BORDER_WEIGHT if usecase.model == "features" else 1

    def maps(self, cells: Cells, errors: NDArray[Any]) -> list[NDArray[np.float32]]:
        """Return the reconstruction errors, and each level's surprise."""
        surprises = (
            mixture.surprise(cells[level.rows]).reshape(level.grid)
            for level, mixture in zip(self._levels, self._mixtures, strict=True)
        )
        return [errors.reshape(self._levels[0].grid), *surprises]

    def heat(self, cells: Cells, errors: NDArray[Any]) -> Heat:
        """Blend the maps, each over its mean on good parts. A usual cell gets 0, and one twice as odd 1."""
        heat = np.full(self._levels[0].grid, -1.0)
        for own, share, usual in zip(
            self.maps(cells, errors), self._shares, self._facts["usual"], strict=True
        ):
            weights = np.full(own.shape, share / usual)
            weights[[0, -1]] *= self._border
            weights[:, [0, -1]] *= self._border
            heat += cv2.resize(own * weights, heat.shape[::-1])
        return heat


def with_generated_defect(crop: Pixels, random: np.random.Generator) -> Pixels:
    """Stands in for real defects, where a model must be scored without any."""
    return with_flaw(crop, random, smallest=max(3, min(crop.shape[:2]) / 64))


def score_of(heat: Heat) -> float:
    return float(np.sort(heat, axis=None)[-math.ceil(heat.size * WORST_SHARE) :].mean())
