"""From values to a network's inputs, with a scaling that plants settle from sums."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedinspect.datasets.labelled import Dataset
from fedinspect.shared_models.process.values import Values
from fedinspect.shared_models.task import Arrays

FEWEST_ALIKE = 5
"""No sum that leaves a plant singles out fewer rows than this."""
SLOTS = 32
"""A category lights two of these inputs, so that two categories seldom look alike."""
REGISTER = 4096
"""The slots in which plants tick off the categories that they have."""
CLIPS = (1000, 4, 4, 4)
"""For each pass of the scaling, in its last spread. Clipping keeps a stray 9999 from setting the scale."""
_FINEST = 1e-6


def stacked(dataset: Dataset[Any], width: int) -> tuple[Values, NDArray[np.bool_]]:
    """Return the rows' values, and which rows are defective."""
    rows = dataset.examples
    values = np.array([row.values for row in rows], float).reshape(len(rows), width)
    return values, np.array([row.classes for row in rows], bool).reshape(-1)


def without_loners(numbers: Values) -> Values:
    """Blank a column that hardly any row has, and level one in which hardly any row differs."""
    numbers = numbers.copy()
    for column in numbers.T:
        if len(np.unique(column[:100])) > FEWEST_ALIKE + 1:  # most columns show at once that many rows differ
            continue
        present = column[~np.isnan(column)]
        if len(present) < FEWEST_ALIKE:
            column[:] = np.nan
        elif (present != (usual := np.median(present))).sum() < FEWEST_ALIKE:
            column[~np.isnan(column)] = usual
    return numbers


class Encoding:
    def __init__(self, features: Mapping[str, str]) -> None:
        self.names = list(features)
        self.numeric, self.categorical = (
            np.flatnonzero([kind == wanted for kind in features.values()])
            for wanted in ("number", "category")
        )
        self.described = len(self.numeric) + SLOTS * len(self.categorical)
        """How many of the inputs hold values; the others mark gaps."""
        self.width = self.described + len(self.numeric)
        self.owners = np.concatenate([self.numeric, self.categorical.repeat(SLOTS), self.numeric])
        """The feature that each input belongs to."""

    def scaled(self, values: Values, facts: Arrays) -> Values:
        """Return the numbers in standard deviations, drawn in far from the mean. Gaps stay NaN."""
        mean, spread = facts["scaling"]
        return np.asarray(3 * np.arcsinh((values[:, self.numeric] - mean).clip(-1e30, 1e30) / (3 * spread)))

    def inputs(self, values: Values, scaled: Values) -> NDArray[np.float32]:
        inputs, gaps = np.zeros((len(values), self.width), np.float32), np.isnan(scaled)
        inputs[:, : len(self.numeric)] = np.where(gaps, 0, scaled.clip(-12, 12))
        inputs[:, self.described :] = gaps
        if len(self.categorical):
            rows, columns, codes = self._codes(values)
            first = len(self.numeric) + SLOTS * columns
            inputs[rows, first + codes % 16] = inputs[rows, first + 16 + codes // 16 % 16] = 1
        return inputs

    def _codes(self, values: Values) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.int64]]:
        codes = values[:, self.categorical]
        rows, columns = np.nonzero(~np.isnan(codes))
        return rows, columns, codes[rows, columns].astype(np.int64)

    def unheard_of(self, values: Values, facts: Arrays) -> NDArray[np.bool_]:
        """Mark each category that no plant has, and each gap where no plant has any."""
        new = np.isnan(values) & (facts["gaps"] == 0)
        if len(self.categorical):
            rows, columns, codes = self._codes(values)
            new[rows, self.categorical[columns]] = facts["categories"][columns, codes // 256 % REGISTER] == 0
        return np.asarray(new)

    def census_shapes(self) -> dict[str, tuple[int, ...]]:
        return {
            "magnitudes": (2, len(self.numeric)),
            "gaps": (len(self.names),),
            "categories": (len(self.categorical), REGISTER),
        }

    def census(self, values: Values) -> Arrays:
        sizes = np.nan_to_num(np.abs(without_loners(values[:, self.numeric])))
        octaves = np.log2(np.where(sizes > 0, sizes, 1)).round()
        register = np.zeros((len(self.categorical), REGISTER))
        _, columns, codes = self._codes(values)
        np.add.at(register, (columns, codes // 256 % REGISTER), 1)
        return {
            "magnitudes": np.stack([(sizes > 0).sum(axis=0), octaves.sum(axis=0)]),
            "gaps": np.isnan(values).sum(axis=0) > 0,
            "categories": register >= FEWEST_ALIKE,
        }

    @staticmethod
    def settle_census(sums: Arrays) -> Arrays:
        """Each column gets a unit near its usual size, so that fixed point holds pascals and metres alike."""
        counts, octaves = sums["magnitudes"]
        unit = 2.0 ** (octaves / counts.clip(1)).round()
        ticks = {name: (sums[name] > 0).astype(np.uint8) for name in ("gaps", "categories")}
        return ticks | {"unit": unit, "scaling": np.stack([0 * unit, unit]), "scalings": np.zeros(1)}

    def moments(self, values: Values, facts: Arrays) -> Values:
        (mean, spread), clip = facts["scaling"], CLIPS[int(facts["scalings"][0])]
        offsets = (without_loners(values[:, self.numeric]) - mean).clip(
            -clip * spread, clip * spread
        ) / spread
        return np.stack(
            [(~np.isnan(offsets)).sum(axis=0), np.nansum(offsets, axis=0), np.nansum(offsets**2, axis=0)]
        )

    @staticmethod
    def rescale(facts: Arrays, moments: Values) -> Arrays:
        (mean, spread), (first, second) = facts["scaling"], moments[1:] / moments[0].clip(1)
        finer = (spread * np.sqrt((second - first**2).clip(1e-6))).clip(_FINEST * facts["unit"])
        return {"scaling": np.stack([mean + first * spread, finer]), "scalings": facts["scalings"] + 1}

    def facts_of(self, values: Values) -> Arrays:
        """Return what a federation of one plant with these rows would settle."""
        facts = self.settle_census(self.census(values))
        for _ in CLIPS:
            facts |= self.rescale(facts, self.moments(values, facts))
        return facts
