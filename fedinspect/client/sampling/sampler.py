"""Decides, part by part, what goes to the lab."""

import threading
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from fedinspect.client.sampling.budget import Budget, Policy
from fedinspect.client.sampling.familiarity import Familiarity
from fedinspect.client.sampling.forest import Matrix
from fedinspect.client.sampling.recent import LENGTH, Recent
from fedinspect.client.sampling.risk import RiskModel, describe
from fedinspect.shared_models.inspection import Inspection, Verdict

_LEAST_RISK = 0.03
"""A part below it is not worth a test, however much budget is left."""
_KEPT_FOR_NOVELTY = 2
_SMOOTH_AFTER = 100
"""After this many good results in a row, periodic sampling thins out, down to a quarter."""
_DUPLICATE_SPAN = 5
"""A part is not sent while its like is among the parts that earned the last this many tests."""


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
    defective: bool | None
    """None withdraws the part's result."""


class _History:
    """All that is kept of parts, once the length of their description is known."""

    def __init__(self, width: int, policy: Policy) -> None:
        self.width = width
        self.parts, self.scores, self.risks = Recent(width), Recent(), Recent()
        self.familiarity = Familiarity(width, policy.budget)

    def add(self, part: Matrix, model: RiskModel, *, novel: bool) -> tuple[float, float, bool]:
        """Return the part's risk, the share of recent parts with a higher one, and whether it is new."""
        self.parts.add(part)
        self.scores.add(part[-2])
        risk = model.risk(part, self.scores.share_above(part[-2]))
        above = self.risks.share_above(risk)
        self.risks.add(risk)
        is_new = self.familiarity.is_new(part, to_release=novel)
        if (count := self.parts.added) % LENGTH == 0 or count.bit_count() == 1:
            self.familiarity.rest_on(self.parts.values)
        return risk, above, is_new


class Sampler:
    """Safe to call from several threads. `decide` does not wait while `learn` fits."""

    MEMORY = 1000
    """How many past parts and lab results rebuild it after a restart."""

    def __init__(self, policy: Policy, *, proven: bool = False, seed: int | None = None) -> None:
        """`proven` says that the release showed skill on held-out parts."""
        self._policy, self._proven = policy, proven
        self._budget = Budget(policy, np.random.default_rng(seed))
        self._rate = policy.budget * (1 - policy.random_share)
        self._deciding, self._learning = threading.Lock(), threading.Lock()
        self._model = RiskModel(skilled=proven)
        self._history: _History | None = None
        self._results: dict[Hashable, tuple[Matrix, bool]] = {}
        self._good_in_a_row, self._parts, self._periodic_due = 0, 0, 0.0

    @property
    def skilled(self) -> bool:
        """False while it falls back to periodic sampling."""
        return self._model.skilled

    def decide(self, inspection: Inspection) -> Choice:
        """Call it once for every part, in the order of production."""
        with self._deciding:
            drawn, chance = self._budget.next_part()
            part = self._admit(inspection)
            why = self._reason(inspection, part) if part is not None else None
            if drawn:
                why = Why.RANDOM
            elif why and self._budget.free >= 1:
                self._budget.spend()
            else:
                why = None
            self._note(part, why)
            return Choice(why, chance)

    def _admit(self, inspection: Inspection) -> Matrix | None:
        """Return the part's description, unless it was not judged, or judged by another kind of release."""
        if (part := describe(inspection)) is None:
            return None
        self._history = self._history or _History(len(part), self._policy)
        return part if len(part) == self._history.width else None

    def _note(self, part: Matrix | None, why: Why | None) -> None:
        self._parts += 1
        if why and part is not None and self._history:
            self._history.familiarity.note_sent(part, self._parts)

    def _reason(self, inspection: Inspection, part: Matrix) -> Why | None:
        assert self._history
        model, free = self._model, self._budget.free
        risk, above, is_new = self._history.add(part, model, novel=inspection.novel)
        rejected = inspection.verdict == Verdict.NOK
        # The more tests are saved up, the further down the ranking they reach.
        worth_it = risk >= 0.5 or (risk >= _LEAST_RISK and above <= self._rate * min(1.3, 0.4 + 0.15 * free))
        why = None
        if (worth_it and model.skilled and (risk >= 0.5 or rejected)) or (rejected and not model.tested):
            why = Why.DEFECTIVE
        elif is_new:
            why = Why.NOVEL
        elif worth_it and model.skilled:
            why = Why.NOVEL if inspection.novel else Why.UNCERTAIN
        if why and free >= 1:
            since = self._parts - _DUPLICATE_SPAN / self._policy.budget
            if not self._history.familiarity.is_duplicate(part, since):
                return why
        if model.skilled:
            return None
        self._periodic_due += self._rate * min(1, max(0.25, _SMOOTH_AFTER / max(1, self._good_in_a_row)))
        if self._periodic_due < 1 or free < min(1 + _KEPT_FOR_NOVELTY, self._policy.reserve - 1):
            return None
        self._periodic_due = min(self._periodic_due - 1, 0.9)
        return Why.PERIODIC

    def recall(self, parts: Iterable[tuple[Inspection, Why | None]]) -> None:
        """Take in parts that were decided before a restart, oldest first, each with why it was sent."""
        with self._deciding:
            for inspection, why in parts:
                self._budget.recall(sent=why is not None)
                if (part := self._admit(inspection)) is not None and self._history:
                    self._history.add(part, self._model, novel=inspection.novel)
                self._note(part, why)

    def learn(self, results: Iterable[LabResult]) -> None:
        """Take in results of any parts, in any order. Several in one call cost no more than one."""
        with self._learning:
            for result in results:
                with self._deciding:
                    part = self._admit(result.inspection)
                if result.defective is None:
                    self._results.pop(result.part, None)
                elif part is not None:
                    self._results[result.part] = (part, result.defective)
            self._results = dict(list(self._results.items())[-self.MEMORY :])
            if not self._results or not (history := self._history):
                self._model = RiskModel(skilled=self._proven)
                return
            labelled, defective = map(np.array, zip(*self._results.values(), strict=True))
            with self._deciding:
                recent = history.parts.values.copy()
            model = RiskModel.fit(labelled, defective, recent[:, -2], proven=self._proven)
            risks = model.risks(recent)
            with self._deciding:
                self._model = model
                self._good_in_a_row = len(defective) - 1 - int(np.flatnonzero(defective).max(initial=-1))
                history.risks.values[: len(risks)] = risks
                history.familiarity.rest_on(recent, labelled)
