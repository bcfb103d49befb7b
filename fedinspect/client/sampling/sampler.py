"""Decides, part by part, what goes to the lab."""

import threading
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from fedinspect.client.sampling.budget import Budget, Policy
from fedinspect.shared_models.inspection import Inspection, Verdict


class Why(StrEnum):
    DEFECTIVE = "defective"
    UNCERTAIN = "uncertain"
    NOVEL = "novel"
    RANDOM = "random"
    PERIODIC = "periodic"

    @property
    def text(self) -> str:
        return {
            Why.DEFECTIVE: "predicted defective",
            Why.UNCERTAIN: "uncertain",
            Why.NOVEL: "unlike anything seen",
            Why.RANDOM: "drawn at random",
            Why.PERIODIC: "periodic, as the model shows no skill",
        }[self]


@dataclass(frozen=True)
class Choice:
    why: Why | None
    """None if the part is not sent."""
    chance: float
    """Of being drawn at random."""


@dataclass(frozen=True)
class LabResult:
    part: Hashable
    """A second result for the same part corrects the first."""
    inspection: Inspection
    defective: bool


class Sampler:
    MEMORY = 1000

    def __init__(self, policy: Policy, *, proven: bool = False, seed: int | None = None) -> None:
        self._budget, self._lock = Budget(policy, np.random.default_rng(seed)), threading.Lock()
        self._results: dict[Hashable, LabResult] = {}
        self.skilled = proven

    @property
    def allowance(self) -> int:
        return max(0, int(self._budget.free))

    def decide(self, inspection: Inspection) -> Choice:
        with self._lock:
            drawn, chance = self._budget.next_part()
            if drawn or self._budget.free < 1:
                return Choice(Why.RANDOM if drawn else None, chance)
            reasons = {Verdict.NOK: Why.DEFECTIVE, Verdict.UNSURE: Why.UNCERTAIN}
            why = (
                Why.NOVEL
                if inspection.novel
                else reasons.get(inspection.verdict)
                if self.skilled
                else Why.PERIODIC
            )
            if why:
                self._budget.spend()
            return Choice(why, chance)

    def recall(self, parts: Iterable[tuple[Inspection, Why | None]]) -> None:
        for _, why in parts:
            self._budget.recall(sent=why is not None)

    def learn(self, results: Iterable[LabResult]) -> None:
        self._results |= {result.part: result for result in results}
