"""A strategy from outside the package: the coordinate-wise trimmed mean (Yin et al. 2018).

fedinspect simulate usecase.yaml DATA --plants 5 --plugin trimmed_mean.py --strategy trimmed-mean:0.2
"""

from fedinspect.api import UserError
from fedinspect.api.plugins import Arrays, PlantwiseStrategy, Updates, Vector, register_strategy


class TrimmedMean(PlantwiseStrategy):
    """For each weight, drop that share of the plants' changes at either end, and average the rest."""

    def __init__(self, share: float = 0.2) -> None:
        if not 0 < share < 0.5:
            raise UserError("trimmed-mean takes a share above 0 and below 0.5.")
        self.share = share

    def combine(self, updates: Updates, memory: Arrays) -> Vector:
        plants = len(updates.plants)
        cut = min(max(1, int(self.share * plants + 1e-9)), (plants - 1) // 2)
        updates.changes.sort(axis=0)
        mean: Vector = updates.changes[cut : plants - cut].mean(axis=0)
        return mean


register_strategy("trimmed-mean", TrimmedMean)
