"""A Gaussian mixture fitted from sums alone. Needs no torch.

It starts as one component and grows by splitting, so no patch is ever needed as a seed. Each cell
belongs wholly to the nearest mean, which makes the plants' sums those of the pooled data. A component's
covariance is a few main axes plus noise that is the same in all directions, as in probabilistic PCA.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fedinspect.errors import UserError
from fedinspect.shared_models.task import Arrays

Floats = NDArray[np.float64]
Cells = NDArray[np.float32]
"""A row for each cell."""

NOISE = 0.05
"""Every component's variance off its axes, as a share of the mean variance of all cells."""
FEWEST_AT_A_PLANT = 3
"""A plant sends no sum over fewer of its images, since that would come close to one image's features."""
FEWEST_IN_ALL = 5
FEWEST_CELLS_TO_SPLIT = 64
GROWTH = 1.75
"""Less than double, so that a plain background is not split as often as a part's details."""
GROWING_AXES = 2
SHAPING_STEPS = 2


def growing_steps(components: int) -> int:
    return math.ceil(math.log(components, GROWTH)) + 1


def _principal_axes(covariances: Floats) -> tuple[Floats, Floats]:
    """Return variances and axes, largest first, each axis pointing the same way on any machine."""
    variances, axes = np.linalg.eigh(covariances)
    signs = np.where(axes.sum(axis=-2, keepdims=True) < 0, -1, 1)
    return variances[..., ::-1].clip(0), (axes * signs)[..., ::-1]


def _inverse_roots(variances: Floats) -> Floats:
    """Zero for the directions in which a component has nothing but rounding errors."""
    real = variances > 1e-6 * variances[:, :1] + 1e-12
    return np.asarray(real / np.sqrt(np.where(real, variances, 1)))[:, None]


def _spans(owners: NDArray[np.intp]) -> Iterator[tuple[int, slice]]:
    """Yield each component with its stretch of the sorted owners."""
    present, starts = np.unique(owners, return_index=True)
    return zip(present.tolist(), map(slice, starts.tolist(), [*starts[1:].tolist(), None]), strict=True)


@dataclass(frozen=True)
class Mixture:
    means: NDArray[np.float32]
    axes: NDArray[np.float16]
    """Components x dimensions x axes."""
    variances: NDArray[np.float32]
    """Along each axis."""
    noise: NDArray[np.float32]
    """The variance in every direction; empty before the first fit."""

    @classmethod
    def blank(cls, dimensions: int) -> Self:
        """Return the start of a fit, whose sums give the mean and the whole covariance."""
        zeros = np.zeros((1, dimensions), np.float32)
        return cls(zeros, np.eye(dimensions, dtype=np.float16)[None], zeros, np.empty(0, np.float32))

    @classmethod
    def of(cls, facts: Arrays, name: str) -> Self:
        return cls(*(facts[f"{name}.{field.name}"] for field in fields(cls)))

    def facts(self, name: str) -> Arrays:
        return {
            f"{name}.{field.name}": np.ascontiguousarray(getattr(self, field.name)) for field in fields(self)
        }

    def shapes(self) -> dict[str, tuple[int, ...]]:
        each = (len(self.means),)
        return {"images": each, "cells": each, "squares": each, "offsets": self.means.shape} | {
            "products": self.axes.shape
        }

    def closeness(self, cells: Cells) -> Cells:
        """Return a column for each component, highest at the nearest mean."""
        closeness: Cells = cells @ self.means.T
        closeness -= np.square(self.means).sum(axis=1) / 2
        return closeness

    @cached_property
    def _explaining(self) -> NDArray[np.float32]:
        return np.asarray(self.axes * np.sqrt(self.variances / (self.variances + self.noise))[:, None])

    def surprise(self, cells: Cells) -> Cells:
        """Return each cell's squared Mahalanobis distance from the likelier of its two nearest components.

        That is the exponent of the likelihood. The factor before it is left out, since it would make
        a sound edge, whose component is wide and rare, as surprising as a faint defect.
        """
        closeness, rows = self.closeness(cells), np.arange(len(cells))
        nearest = closeness.argmax(axis=1)
        closeness[rows, nearest] = -np.inf
        owners = np.concatenate([nearest, closeness.argmax(axis=1)])
        order = owners.argsort(kind="stable")
        offsets = cells[order % len(cells)]
        offsets -= self.means[owners[order]]
        explained, distances = (
            np.empty((len(order), self.axes.shape[2]), np.float32),
            np.empty_like(order, "f"),
        )
        for owner, span in _spans(owners[order]):
            np.dot(offsets[span], self._explaining[owner], out=explained[span])
        distances[order] = np.vecdot(offsets, offsets) - np.vecdot(explained, explained)
        return np.asarray(distances.reshape(2, -1).min(axis=0).clip(0) / self.noise)

    def refitted(self, sums: Arrays) -> tuple[Self, Floats]:
        """Return the components that enough images support, and how much each would gain by a split.

        Plants send each covariance times its present axes. The Nystrom approximation turns that into
        new ones, and is a step of subspace iteration, so no whole covariance has to travel.
        """
        kept = sums["images"] >= FEWEST_IN_ALL
        if not kept.any():
            raise UserError(
                f"An anomaly model needs at least {FEWEST_IN_ALL} good images to train on, at plants with "
                f"{FEWEST_AT_A_PLANT} or more."
            )
        cells, probes = sums["cells"][kept], self.axes[kept].astype(float)
        shifts = sums["offsets"][kept] / cells[:, None]
        products = sums["products"][kept] / cells[:, None, None] - shifts[..., None] * (
            shifts[:, None] @ probes
        )
        spreads = sums["squares"][kept] / cells - np.vecdot(shifts, shifts)

        probed, turns = _principal_axes(probes.mT @ products)
        factors = products @ (turns * _inverse_roots(probed))
        variances, turns = _principal_axes(factors.mT @ factors)
        noise = self.noise if len(self.noise) else [max(NOISE * spreads[0] / shifts.shape[1], 1e-9)]
        fitted = replace(
            self,
            means=(self.means[kept] + shifts).astype(np.float32),
            axes=(factors @ (turns * _inverse_roots(variances))).astype(np.float16),
            variances=variances.astype(np.float32),
            noise=np.asarray(noise, np.float32),
        )
        plenty = (sums["images"][kept] >= 2 * FEWEST_IN_ALL) & (cells >= FEWEST_CELLS_TO_SPLIT)
        return fitted, plenty * cells * spreads

    def split(self, gains: Floats, most: int) -> Self:
        """Return the mixture with its widest components halved along their main axis."""
        room = min(most, math.ceil(len(gains) * GROWTH)) - len(gains)
        wide = np.argsort(-gains, kind="stable")[: max(0, min(room, np.count_nonzero(gains > 0)))]
        # The mean of half a Gaussian lies this far out.
        shifts = self.axes[wide, :, 0] * np.sqrt(self.variances[wide, :1] * np.float32(2 / math.pi))
        rows = np.append(np.arange(len(gains)), wide)
        means = self.means[rows]
        means[wide] -= shifts
        means[len(gains) :] += shifts
        return replace(self, means=means, axes=self.axes[rows], variances=self.variances[rows])

    def probing(self, axes: NDArray[Any]) -> Self:
        """Return the same means, with all components' axes to be found anew from these."""
        stacked = np.broadcast_to(axes, (len(self.means), *axes.shape))
        return replace(self, axes=stacked, variances=np.zeros_like(stacked[:, 0], np.float32))

    def whitening(self) -> NDArray[np.float32]:
        """Return the matrix that evens out the first component's directions, but for the faintest."""
        axes, variances = self.axes[0].astype(np.float32), self.variances[0]
        return np.asarray(axes / np.sqrt(variances + 2 * self.noise) @ axes.T)


class Moments:
    """Adds up what each component holds at a plant."""

    def __init__(self, mixture: Mixture) -> None:
        self._mixture = mixture
        self._sums = {name: np.zeros(shape) for name, shape in mixture.shapes().items()}

    def add(self, images: list[Cells]) -> None:
        mixture, sums, cells = self._mixture, self._sums, np.concatenate(images)
        owners = mixture.closeness(cells).argmax(axis=1)
        for own in np.split(owners, np.cumsum([len(image) for image in images])[:-1]):
            sums["images"][np.unique(own)] += 1
        order = owners.argsort(kind="stable")
        for owner, span in _spans(owners[order]):
            offsets = np.subtract(cells[order[span]], mixture.means[owner], dtype=float)
            sums["cells"][owner] += len(offsets)
            sums["squares"][owner] += np.vdot(offsets, offsets)
            sums["offsets"][owner] += offsets.sum(axis=0)
            sums["products"][owner] += offsets.T @ (offsets @ mixture.axes[owner].astype(float))

    def statistics(self) -> Arrays:
        shared = self._sums["images"] >= FEWEST_AT_A_PLANT
        return {name: (sums.T * shared).T for name, sums in self._sums.items()}
