"""Tells a new combination: k-means finds the operating points, and one covariance the scatter around them."""

import numpy as np
from numpy.typing import NDArray

from fedinspect.shared_models import grading
from fedinspect.shared_models.process.encoding import FEWEST_ALIKE
from fedinspect.shared_models.process.values import Values
from fedinspect.shared_models.task import Arrays

STEPS = 8
SETTLING_STEPS = 2
MOST_CENTRES = 24
ROWS_A_CENTRE = 40
FALSE_ALARMS = 0.005
"""Of held-out rows, for each of the two distances."""
_MARGIN = 1.1
_LEAST_VARIANCE = 0.05**2
"""A setting that never varies within a recipe may still move this much of its spread between recipes."""


def offsets_from_centres(scaled: Values, centres: Values) -> tuple[NDArray[np.intp], Values]:
    """Return each row's nearest centre, and its offset from it. A gap counts as being at the centre."""
    present = ~np.isnan(scaled)
    filled = np.where(present, scaled, 0)
    nearest = (present @ (centres**2).T - 2 * filled @ centres.T).argmin(axis=1)
    return nearest, (filled - centres[nearest]) * present


def cluster_sums(scaled: Values, centres: Values) -> Values:
    """Return each centre's count, and its offsets' sum and sum of squares. A tiny group is left out."""
    nearest, offsets = offsets_from_centres(scaled, centres)
    members = np.eye(len(centres))[nearest]
    members[:, members.sum(axis=0) < FEWEST_ALIKE] = 0
    offsets = offsets.clip(-8, 8)
    return np.stack([members.T @ powers for powers in (np.ones_like(offsets), offsets, offsets**2)])


def moved(centres: Values, sums: Values, *, grow_to: int) -> Values:
    """Move each centre to its rows' mean, drop those with none, and split the widest."""
    if not sums.size or not (kept := sums[0, :, 0] > 0).any():
        return centres
    counts, first, second = sums[:, kept]
    centres, variances = centres[kept] + first / counts, (second / counts - (first / counts) ** 2).clip(0)
    widths = (counts * variances).sum(axis=1) * (counts[:, 0] >= 3 * FEWEST_ALIKE)
    widest = np.argsort(-widths)[: np.clip(grow_to - len(centres), 0, np.count_nonzero(widths > 1e-3))]
    apart = (
        0.5
        * np.sqrt(variances[widest])
        * np.random.default_rng(len(centres)).normal(size=variances[widest].shape)
    )
    centres[widest] += apart
    return np.vstack([centres, centres[widest] - 2 * apart])


def scatter(scaled: Values, centres: Values) -> Values:
    offsets = offsets_from_centres(scaled, centres)[1].clip(-4, 4)
    return np.asarray(offsets.T @ offsets)


def shape_from(total: Values, rows: float) -> Arrays:
    """Few rows cannot tell many correlations, so these are shrunk by their ratio."""
    covariance, count = total / max(rows, 1), len(total)
    variances, doubt = covariance.diagonal().clip(_LEAST_VARIANCE), min(1, 0.02 + count / max(rows, 1))
    strengths, axes = np.linalg.eigh((1 - doubt) * covariance + doubt * np.diag(variances))
    return {"leeway": np.sqrt(variances), "whitening": axes / np.sqrt(strengths.clip(_LEAST_VARIANCE / 4))}


def distances(scaled: Values, facts: Arrays) -> tuple[Values, Values]:
    """Return how far each row is out in one parameter and in all together; and by how much in each."""
    offsets = offsets_from_centres(scaled, facts["centres"])[1]
    each = offsets / facts["leeway"]
    together = np.sqrt(((offsets @ facts["whitening"]) ** 2).sum(axis=1) / max(1, offsets.shape[1]))
    return np.stack([np.abs(each).max(axis=1, initial=0), together], axis=1), each


def limits(histograms: Values, numbers: int) -> Values:
    """Return the two distances beyond which a row is new: never nearer than normal scatter would reach."""
    least = np.array([4, 1 + 2 / max(1, numbers) ** 0.5])
    if not histograms.any():
        return least
    held_out = (np.repeat(grading.EDGES, counts.round().astype(int)) for counts in histograms)
    found = [grading.reject_threshold(own, false_reject_rate=FALSE_ALARMS).score for own in held_out]
    return np.asarray(np.maximum(least, _MARGIN * np.array(found)))
