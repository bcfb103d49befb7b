"""How likely a part is defective: by the release, corrected by this plant's lab results."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fedinspect.client.sampling.forest import Floats, Forest, Matrix
from fedinspect.shared_models.grading import auroc_of_counts, chance_of
from fedinspect.shared_models.inspection import Inspection, Verdict

_LOG_ODDS = {Verdict.OK: -4.5, Verdict.UNSURE: -2.2, Verdict.NOK: 0.0}
"""What a verdict is taken to mean until lab results say more."""
_DOUBT = np.array([1.5, 0.5, 0.4])
"""The prior's spread on the offset, the release's weight and the forest's."""
_JUDGED_ON = 300
_SKILL = 0.64
_PRIOR_PAIRS = 5


def describe(inspection: Inspection) -> Matrix | None:
    """Return the part's features, then its score and what its verdict means. None if it was not judged."""
    if inspection.score is None or inspection.verdict not in _LOG_ODDS:
        return None
    features = () if inspection.features is None else inspection.features
    part = np.concatenate([features, (inspection.score, _LOG_ODDS[inspection.verdict])], dtype=np.float32)
    return part if np.isfinite(part).all() else None


def _by_release(verdict: Floats | float, share_above: Floats | float) -> Floats:
    """Scores have no common scale across tasks, so only their rank counts."""
    return np.asarray(verdict - 0.5 * (np.log(share_above) + 1))


def _logit(rate: Floats | float) -> Floats:
    return np.asarray(np.log((rate + 1e-3) / (1 - rate + 1e-3)))


def _inputs(parts: Matrix, rates: Floats, scores: Matrix) -> Floats:
    ordered = np.sort(scores)
    below = sum(np.searchsorted(ordered, parts[:, -2], side) for side in ("left", "right"))
    above = 1 - (below + 1) / (2 * len(ordered) + 2)
    return np.stack(
        [np.ones(len(parts)), _by_release(parts[:, -1].astype(float), above), _logit(rates)], axis=1
    )


@dataclass(frozen=True)
class RiskModel:
    skilled: bool
    tested: bool = False
    """There are enough good and defective results to say that it has no skill."""
    forest: Forest | None = None
    weights: tuple[float, ...] = (0, 1, 0)

    def risk(self, part: Matrix, share_above: float) -> float:
        """`share_above` is of recent parts with a higher score."""
        offset, of_release, of_forest = self.weights
        logit = offset + of_release * float(_by_release(float(part[-1]), share_above))
        if self.forest:
            logit += of_forest * float(_logit(self.forest.risk(part)))
        return (1 + math.tanh(logit / 2)) / 2

    def risks(self, parts: Matrix) -> Floats:
        rates = self.forest.rates(parts) if self.forest else np.zeros(len(parts))
        return chance_of(_inputs(parts, rates, parts[:, -2]) @ self.weights)

    @classmethod
    def fit(cls, parts: Matrix, defective: NDArray[np.bool_], scores: Matrix, *, proven: bool) -> Self:
        """Take lab results, oldest first, and recent scores. A result is judged by trees that lack it."""
        defects, forest, rates, trust = int(defective.sum()), None, np.zeros(len(parts)), 0.0
        if 0 < defects < len(parts) and len(parts) >= 4:
            forest, rates = Forest.grow(parts, defective, np.random.default_rng(len(parts)))
            trust = defects / (defects + 10) if np.ptp(parts[:, -2]) else 1
        inputs = _inputs(parts, rates, scores if len(scores) else parts[:, -2])
        prior = np.array([0.0, 1 - trust, trust])
        weights = prior.copy()
        free = [0, 1, 2] if forest else [0, 1]
        if not np.ptp(parts[:, -2]):
            free.remove(1)
        for _ in range(8):
            chances, own, pull = chance_of(inputs @ weights), inputs[:, free], _DOUBT[free] ** -2
            slope = own.T @ (defective - chances) - pull * (weights - prior)[free]
            step = np.linalg.solve((own.T * chances * (1 - chances)) @ own + np.diag(pull), slope)
            weights[free] += step / max(1, np.abs(own @ step).max() / 3)
        weights[1:] = weights[1:].clip(0.05 * prior[1:])
        return cls(
            *_skill((inputs @ weights)[-_JUDGED_ON:], defective[-_JUDGED_ON:], proven), forest, tuple(weights)
        )


def _skill(logits: Floats, defective: NDArray[np.bool_], proven: bool) -> tuple[bool, bool]:
    """The AUROC on recent results, which starts out at what the release showed or else at chance."""
    distinct, ranks = np.unique(logits, return_inverse=True)
    good, bad = (
        np.bincount(ranks[defective == side], minlength=len(distinct)).astype(float) for side in (False, True)
    )
    pairs = good.sum() * bad.sum() / len(logits)
    auroc = (pairs * (auroc_of_counts(good, bad) or 0) + _PRIOR_PAIRS * (0.85 if proven else 0.5)) / (
        pairs + _PRIOR_PAIRS
    )
    return bool(auroc >= _SKILL), bool(pairs >= _PRIOR_PAIRS / 2)
