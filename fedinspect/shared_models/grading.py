"""Scores of whole parts, good against defective: as histograms that plants can add, and exactly."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedinspect.shared_models.inspection import Inspection, Verdict
from fedinspect.shared_models.task import Figure, Scoring

Floats = NDArray[np.float64]

EDGES = np.sinh(np.linspace(-4, 8, 1200))
"""Each bin's upper end: steps of 0.01 around zero, and of 1% far from it."""
BINS = (len(EDGES),)
RESAMPLES = 1000
AUROC_TOLERANCE, SHARE_TOLERANCE = 0.02, 0.05
"""A vote allows for a small sample on top of these."""


def chance_of(logits: NDArray[np.floating] | float) -> Floats:
    """The logistic function, in a form that cannot overflow."""
    return np.asarray((1 + np.tanh(np.asarray(logits) / 2)) / 2)


def histogram(scores: ArrayLike) -> Floats:
    bins = np.searchsorted(EDGES, np.asarray(scores, float)).clip(max=len(EDGES) - 1)
    return np.bincount(bins, minlength=len(EDGES)).astype(float)


def auroc_of_counts(good: Floats, defective: Floats) -> float | None:
    """Take counts in rising order of score; a tie counts half."""
    pairs = good.sum() * defective.sum()
    return float(defective @ (good.cumsum() - good / 2) / pairs) if pairs else None


def auroc_with_interval(good: Sequence[float], defective: Sequence[float]) -> list[float | None]:
    """Return the AUROC, and the ends of its 95% bootstrap interval."""
    if not good or not defective:
        return [None] * 3
    values, ranks = np.unique([*good, *defective], return_inverse=True)
    sides, random = (ranks[: len(good)], ranks[len(good) :]), np.random.default_rng(0)

    def auroc(draws: Sequence[NDArray[np.int64]]) -> float:
        return (
            auroc_of_counts(*(np.bincount(draw, minlength=len(values)).astype(float) for draw in draws)) or 0
        )

    resampled = [auroc([random.choice(side, len(side)) for side in sides]) for _ in range(RESAMPLES)]
    return [auroc(sides), *map(float, np.percentile(resampled, (2.5, 97.5)))]


def threshold_figures(candidate: Scoring, current: Scoring, defective: str) -> list[Figure]:
    """Compare two models by the histograms `good` and `defective`, each at its own threshold."""

    def share_right(model: Scoring, side: str) -> float:
        counts, passes = model.counts[side], model.facts["threshold"][0] >= EDGES
        return float(counts[passes if side == "good" else ~passes].sum() / counts.sum())

    return [
        Figure(name, share_right(candidate, side), share_right(current, side), SHARE_TOLERANCE)
        for side, name in (("good", "share of good parts passed"), (defective, "share of defects caught"))
        if candidate.counts[side].any() and current.counts[side].any()
    ]


def gate_figures(candidate: Scoring, current: Scoring, metric: str, defective: str) -> list[Figure]:
    """The same, after the AUROC."""
    new, old = (auroc_of_counts(one.counts["good"], one.counts[defective]) for one in (candidate, current))
    ranking = [] if new is None or old is None else [Figure(metric, new, old, AUROC_TOLERANCE)]
    return ranking + threshold_figures(candidate, current, defective)


@dataclass(frozen=True)
class Threshold:
    score: float
    """A part is rejected above it."""
    false_reject_rate: float
    """What this many good parts can vouch for; above what was asked if they are too few."""
    good_parts: int


def reject_threshold(good_scores: Floats, *, false_reject_rate: float) -> Threshold:
    """Return the lowest score that rejects at most that share of future good parts, on average.

    Split-conformal: it holds for any distribution of scores, provided that they come from parts
    that the model was not trained on.
    """
    count = len(good_scores)
    rank = min(count, math.ceil((count + 1) * (1 - false_reject_rate) - 1e-9))
    return Threshold(float(np.sort(good_scores)[rank - 1]), 1 - rank / (count + 1), count)


def graded_figures(good: Sequence[Inspection], defective: Sequence[Inspection]) -> dict[str, float | None]:
    """A part that could not be judged is not passed, so it ranks above all others."""

    def share(inspections: Sequence[Inspection], *verdicts: Verdict) -> float | None:
        return float(np.mean([one.verdict in verdicts for one in inspections])) if inspections else None

    scores = ([math.inf if one.score is None else one.score for one in side] for side in (good, defective))
    return dict(zip(("AUROC", "AUROC_low", "AUROC_high"), auroc_with_interval(*scores), strict=True)) | {
        "false_rejects": share(good, Verdict.NOK, Verdict.ERROR),
        "escapes": share(defective, Verdict.OK),
        "unsure": share([*good, *defective], Verdict.UNSURE),
    }
