"""Scores of whole parts, good against defective: as histograms that plants can add, and exactly."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedinspect.datasets.labels.grades import GRADES
from fedinspect.shared_models.inspection import Inspection, Verdict
from fedinspect.shared_models.release import Metrics
from fedinspect.shared_models.task import Figure, Scoring

Floats = NDArray[np.float64]

EDGES = np.sinh(np.linspace(-4, 8, 1200))
"""Each bin's upper end: steps of 0.01 around zero, and of 1% far from it."""
BINS = (len(EDGES),)
RESAMPLES = 1000
MOST_RESAMPLED = 10_000
"""With more parts, the bootstrap takes long and DeLong's formula says the same."""
UNSURE = (0.3, 0.7)
"""Scores between these are too near the threshold of 0.5 to tell."""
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


def metrics_of(good: Floats, defective: Floats, passed: int, not_rejected: int) -> Metrics:
    """Sum up two histograms, given how many of the lowest bins are `ok`, and how many are not `nok`."""
    if (auroc := auroc_of_counts(good, defective)) is None:
        sides = zip(GRADES, (good, defective), strict=True)
        return Metrics(score=None, unscored=[name for name, counts in sides if not counts.any()])
    figures = {
        "AUROC": round(auroc, 3),
        "escapes": round(defective[:passed].sum() / defective.sum(), 2),
        "false rejects": round(good[not_rejected:].sum() / good.sum(), 2),
    }
    return Metrics(score=round(auroc, 4), by_class={"defective": figures})


def _standard_error(good: Floats, defective: Floats) -> float:
    """DeLong's, of the AUROC of these counts."""
    variance = 0.0
    for own, other in ((good, defective), (defective, good)):
        beaten = (other.cumsum() - other / 2) / other.sum()
        variance += float(own @ (beaten - own @ beaten / own.sum()) ** 2) / own.sum() ** 2
    return math.sqrt(variance)


def auroc_with_interval(good: ArrayLike, defective: ArrayLike) -> list[float | None]:
    """Return the AUROC, and the ends of its 95% bootstrap interval."""
    if not np.size(good) or not np.size(defective):
        return [None] * 3
    values, ranks = np.unique(np.append(good, defective), return_inverse=True)
    sides, random = np.split(ranks, [np.size(good)]), np.random.default_rng(0)

    def counts(draws: Sequence[NDArray[np.int64]]) -> list[Floats]:
        return [np.bincount(draw, minlength=len(values)).astype(float) for draw in draws]

    auroc = auroc_of_counts(*counts(sides)) or 0
    if len(ranks) > MOST_RESAMPLED:
        reach = 1.96 * _standard_error(*counts(sides))
        return [auroc, max(0.0, auroc - reach), min(1.0, auroc + reach)]
    draws = ([random.choice(side, len(side)) for side in sides] for _ in range(RESAMPLES))
    resampled = [auroc_of_counts(*counts(draw)) or 0 for draw in draws]
    return [auroc, *map(float, np.percentile(resampled, (2.5, 97.5)))]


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


@dataclass(frozen=True)
class Judged:
    """Many parts. One that could not be judged is not passed, so its score is infinite."""

    scores: Floats
    verdicts: NDArray[np.str_]

    @classmethod
    def of(cls, inspections: Sequence[Inspection]) -> Self:
        scores = [math.inf if one.score is None else one.score for one in inspections]
        return cls(np.array(scores, float), np.array([one.verdict.value for one in inspections], str))


def graded_figures(good: Judged, defective: Judged) -> dict[str, float | None]:
    def share(given: NDArray[np.str_], *verdicts: Verdict) -> float | None:
        return float(np.isin(given, [verdict.value for verdict in verdicts]).mean()) if len(given) else None

    auroc = auroc_with_interval(good.scores, defective.scores)
    return dict(zip(("AUROC", "AUROC_low", "AUROC_high"), auroc, strict=True)) | {
        "false_rejects": share(good.verdicts, Verdict.NOK, Verdict.ERROR),
        "escapes": share(defective.verdicts, Verdict.OK),
        "unsure": share(np.append(good.verdicts, defective.verdicts), Verdict.UNSURE),
    }
