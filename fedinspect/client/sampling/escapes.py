"""How many of the parts that passed are defective, from the random share alone."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

_Z = 1.96


@dataclass(frozen=True)
class EscapeRate:
    rate: float
    low: float
    high: float
    """The ends of a 95% Wilson interval."""
    parts: int


def escape_rate(drawn: Iterable[tuple[float, bool]]) -> EscapeRate | None:
    """Take each passed part that was drawn at random: its chance of that, and whether it was defective.

    Parts that were picked for a reason would bias it. A part stands for as many as its chance implies, so
    the budget may have changed on the way.
    """
    weighted = [(1 / chance, defective) for chance, defective in drawn if chance]
    if not weighted:
        return None
    total = sum(weight for weight, _ in weighted)
    rate = sum(weight for weight, defective in weighted if defective) / total
    pull = _Z**2 * sum(weight**2 for weight, _ in weighted) / total**2
    centre, half = rate + pull / 2, math.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    return EscapeRate(
        rate, max(0, (centre - half) / (1 + pull)), min(1, (centre + half) / (1 + pull)), len(weighted)
    )
