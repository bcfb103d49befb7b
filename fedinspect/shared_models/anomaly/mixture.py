"""A Gaussian mixture fitted from sums alone.

It starts as one component and grows by splitting, so no patch is ever needed as a seed. Each cell
belongs wholly to its likeliest component, which makes the plants' sums those of the pooled data.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedinspect.errors import UserError
from fedinspect.shared_models.task import Arrays

Floats = NDArray[np.float64]

MOST_DIMENSIONS = 96
RIDGE = 0.03
"""Added to each covariance's diagonal; the mean variance is 1."""
FEWEST_AT_A_PLANT = 3
"""A plant sends no sum over fewer of its images, since that would come close to one image's features."""
FEWEST_IN_ALL = 5
SETTLING_STEPS = 3


def fitting_steps(components: int) -> int:
    return 1 + math.ceil(math.log2(components)) + SETTLING_STEPS


def moment_shapes(components: int, dimensions: int) -> dict[str, tuple[int, ...]]:
    triangle = dimensions * (dimensions + 1) // 2
    return {
        "images": (components,),
        "mass": (components,),
        "first": (components, dimensions),
        "second": (components, triangle),
    }


class Moments:
    """Adds up, image by image, what each component holds."""

    def __init__(self, components: int, dimensions: int) -> None:
        self._images = np.zeros(components)
        self._products = torch.zeros(components, dimensions + 1, dimensions + 1, dtype=torch.float64)

    def add(self, cells: Tensor, owners: Tensor) -> None:
        """Take all cells of one image, which counts as one whatever their number."""
        rows = torch.nn.functional.pad(cells.cpu().double(), (1, 0), value=1) / math.sqrt(len(cells))
        present, counts = owners.cpu().unique(return_counts=True)  # type: ignore[no-untyped-call]
        self._images[present.tolist()] += 1
        for owner, own in zip(
            present.tolist(), torch.split(rows[owners.cpu().argsort()], counts.tolist()), strict=True
        ):
            self._products[owner].addmm_(own.T, own)

    def statistics(self) -> Arrays:
        shared = self._images >= FEWEST_AT_A_PLANT
        products = self._products.numpy() * shared[:, None, None]
        rows, columns = np.triu_indices(products.shape[1] - 1)
        return {
            "images": self._images * shared,
            "mass": products[:, 0, 0],
            "first": products[:, 0, 1:],
            "second": products[:, rows + 1, columns + 1],
        }


def _gaussians(sums: Arrays) -> tuple[Floats, Floats, Floats]:
    """Return mass, mean and covariance of the components that enough images support."""
    supported = sums["images"] >= FEWEST_IN_ALL
    if not supported.any():
        raise UserError(
            f"An anomaly model needs at least {FEWEST_IN_ALL} good images to train on, at plants with "
            f"{FEWEST_AT_A_PLANT} or more."
        )
    mass, first, second = (sums[name][supported] for name in ("mass", "first", "second"))
    means = first / mass[:, None]
    rows, columns = np.triu_indices(means.shape[1])
    products = np.empty((*means.shape, means.shape[1]))
    products[:, rows, columns] = products[:, columns, rows] = second / mass[:, None]
    return mass, means, products - means[:, :, None] * means[:, None, :]


def _principal_axes(covariances: Floats) -> tuple[Floats, Floats]:
    """Return variances and axes, largest first, each axis pointing the same way on any machine."""
    variances, axes = np.linalg.eigh(covariances)
    return variances[..., ::-1].clip(0), (axes * np.where(axes.sum(axis=-2, keepdims=True) < 0, -1, 1))[
        ..., ::-1
    ]


def basis_from(sums: Arrays) -> Arrays:
    """Return the facts of a projection on the main axes, and of a mixture of one there."""
    _, (mean,), (covariance,) = _gaussians(sums)
    variances, axes = _principal_axes(covariance)
    whitening = axes / np.sqrt(variances + 0.1 * variances.mean() + 1e-12) @ axes.T
    variances, axes = variances[:MOST_DIMENSIONS], axes[:, :MOST_DIMENSIONS]
    unit = max(float(variances.mean()), 1e-12)
    basis = {"centre": mean, "axes": axes / math.sqrt(unit), "whitening": whitening}
    one = _facts(np.ones(1), np.zeros((1, len(variances))), np.diag(variances / unit)[None])
    return {name: fact.astype(np.float32) for name, fact in basis.items()} | one


def refit(sums: Arrays, *, grow_to: int) -> Arrays:
    """Return the mixture's facts, with the widest components split along their main axis."""
    mass, means, covariances = _gaussians(sums)
    variances, axes = _principal_axes(covariances)
    wide = np.argsort(-mass * variances.sum(axis=1), kind="stable")[: max(0, grow_to - len(mass))]
    # The mean of half a Gaussian lies this far out.
    shifts = axes[wide, :, 0] * np.sqrt(variances[wide, :1] * 2 / math.pi)
    mass[wide] /= 2
    covariances[wide] -= shifts[:, :, None] * shifts[:, None, :]
    twins = means[wide] + shifts
    means[wide] -= shifts
    return _facts(
        np.append(mass, mass[wide]), np.vstack([means, twins]), np.vstack([covariances, covariances[wide]])
    )


def _facts(mass: Floats, means: Floats, covariances: Floats) -> Arrays:
    variances, axes = _principal_axes(covariances)
    whiteners = axes / np.sqrt(variances + RIDGE)[:, None, :]
    penalties = np.log(variances + RIDGE).sum(axis=1) - 2 * np.log(mass / mass.sum())
    facts = {"means": means, "whiteners": whiteners, "penalties": penalties}
    return {name: fact.astype(np.float32) for name, fact in facts.items()}


@dataclass(frozen=True)
class Mixture:
    centre: Tensor
    axes: Tensor
    whiteners: Tensor
    """All components' side by side."""
    offsets: Tensor
    penalties: Tensor

    FACTS = ("centre", "axes", "means", "whiteners", "penalties")

    @classmethod
    def of(cls, facts: Arrays, device: torch.device) -> Self:
        centre, axes, means, whiteners, penalties = (
            torch.tensor(facts[name], device=device) for name in cls.FACTS
        )
        offsets = -(means[:, None] @ whiteners).flatten()
        return cls(centre, axes, whiteners.permute(1, 0, 2).flatten(1), offsets, penalties)

    def project(self, descriptions: Tensor) -> Tensor:
        """Take maps with channels first to one row for each cell."""
        return (descriptions.permute(0, 2, 3, 1).flatten(0, 2) - self.centre) @ self.axes

    def surprise(self, cells: Tensor, penalty_share: float = 1) -> Tensor:
        """Return twice the negative log-likelihood under each component, less a constant."""
        whitened = (
            (cells @ self.whiteners).add_(self.offsets).view(-1, len(self.penalties), self.axes.shape[1])
        )
        # As a norm: OpenVINO 2026.5 compiles a plain sum of squares here wrongly.
        surprise: Tensor = torch.linalg.vector_norm(whitened, dim=2).square() + penalty_share * self.penalties
        return surprise
