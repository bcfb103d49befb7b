"""Finds a column that gives the result away, such as a defect code or the lab's own measurement."""

import numpy as np
from numpy.typing import NDArray

from fedinspect.shared_models.grading import auroc_of_counts
from fedinspect.shared_models.process.values import Values

_ALMOST_ALWAYS = 0.99
_FEWEST_OF_EACH = 5


def _separation(scores: Values, good: Values, defective: Values) -> float:
    """Return the AUROC of a score for each distinct value, given its numbers of good and defective rows."""
    if min(good.sum(), defective.sum()) < _FEWEST_OF_EACH:
        return 0
    ranks = np.unique(scores, return_inverse=True)[1]
    return auroc_of_counts(*(np.bincount(ranks, side).astype(float) for side in (good, defective))) or 0


def giveaway(values: Values, defective: NDArray[np.bool_], *, ordered: bool) -> str:
    """Return how the column alone tells the result, or nothing."""
    if min(defective.sum(), (~defective).sum()) < _FEWEST_OF_EACH:
        return ""
    distinct, counts = np.unique(values, return_counts=True)  # all gaps count as one value, the last
    bad = np.bincount(distinct.searchsorted(np.sort(values[defective])), minlength=len(distinct)).astype(
        float
    )
    good, rates, present = counts - bad, bad / counts, ~np.isnan(distinct)
    filled = counts[present].sum()
    if filled >= _FEWEST_OF_EACH and bad[present].sum() / filled >= _ALMOST_ALWAYS:
        return "it is filled only for defective parts"
    if (not ordered or len(distinct) <= 10) and counts.mean() >= _FEWEST_OF_EACH:
        if _separation(rates, good, bad) >= _ALMOST_ALWAYS - 0.01:
            return "its value tells the result"
        surely = (rates >= _ALMOST_ALWAYS) & (counts >= 2 * _FEWEST_OF_EACH)
        if len(distinct) == 2 and surely.any():
            return "one of its two values comes only with defective parts"
    if abs(_separation(present.astype(float), good, bad) - 0.5) >= _ALMOST_ALWAYS - 0.51:
        return "its gaps tell the result"
    numbers, good, bad = distinct[present], good[present], bad[present]
    if ordered and good.any():
        middle = np.percentile(numbers.repeat(good.astype(int)), (1, 99)).mean()
        views = (numbers, -numbers, np.abs(numbers - middle))
        if max(_separation(view, good, bad) for view in views) >= _ALMOST_ALWAYS + 0.005:
            return "a limit on it tells the result"
    return ""
