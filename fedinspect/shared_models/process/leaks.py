"""Finds a column that gives the result away, such as a defect code or the lab's own measurement."""

import numpy as np
from numpy.typing import NDArray

from fedinspect.shared_models.grading import auroc_of_counts
from fedinspect.shared_models.process.values import Values

_ALMOST_ALWAYS = 0.99
_FEWEST_OF_EACH = 5


def _separation(scores: Values, defective: NDArray[np.bool_]) -> float:
    if min(defective.sum(), (~defective).sum()) < _FEWEST_OF_EACH:
        return 0
    distinct, ranks = np.unique(scores, return_inverse=True)
    sides = (
        np.bincount(ranks[defective == side], minlength=len(distinct)).astype(float) for side in (False, True)
    )
    return auroc_of_counts(*sides) or 0


def giveaway(values: Values, defective: NDArray[np.bool_], *, ordered: bool) -> str:
    """Return how the column alone tells the result, or nothing."""
    if min(defective.sum(), (~defective).sum()) < _FEWEST_OF_EACH:
        return ""
    present = ~np.isnan(values)
    if present.sum() >= _FEWEST_OF_EACH and defective[present].mean() >= _ALMOST_ALWAYS:
        return "it is filled only for defective parts"
    distinct, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
    rates = np.bincount(levels, defective) / counts
    if (not ordered or len(distinct) <= 10) and counts.mean() >= _FEWEST_OF_EACH:
        if _separation(rates[levels], defective) >= _ALMOST_ALWAYS - 0.01:
            return "its value tells the result"
        surely = (rates >= _ALMOST_ALWAYS) & (counts >= 2 * _FEWEST_OF_EACH)
        if len(distinct) == 2 and surely.any():
            return "one of its two values comes only with defective parts"
    if abs(_separation(present.astype(float), defective) - 0.5) >= _ALMOST_ALWAYS - 0.51:
        return "its gaps tell the result"
    if ordered and (good := values[present & ~defective]).size:
        numbers = values[present]
        views = (numbers, -numbers, np.abs(numbers - np.percentile(good, (1, 99)).mean()))
        if max(_separation(view, defective[present]) for view in views) >= _ALMOST_ALWAYS + 0.005:
            return "a limit on it tells the result"
    return ""
