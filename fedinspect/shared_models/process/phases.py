"""A process model's phases: census, scaling, operating points, their scatter, training and scoring."""

import math
import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedinspect.datasets.labelled import Dataset
from fedinspect.errors import UserError
from fedinspect.shared_models import grading
from fedinspect.shared_models.process import novelty
from fedinspect.shared_models.process.encoding import Encoding, stacked, without_loners
from fedinspect.shared_models.process.network import Inputs, Network, logits_of, loss_and_gradient
from fedinspect.shared_models.process.settings import ProcessUseCase
from fedinspect.shared_models.process.values import Values
from fedinspect.shared_models.schedule import Schedule
from fedinspect.shared_models.task import (
    WEIGHT,
    Arrays,
    Ask,
    Contribution,
    Local,
    Outcome,
    Phase,
    Reach,
    SharedModel,
    Step,
)
from fedinspect.shared_models.tasks import FINE_TUNING

ROWS_A_ROUND = 16_384
"""Of all plants together, unless `passes` is stated."""
_FEWEST_A_ROUND = 256
_BETAS = np.array([[0.9], [0.99]])
PRIOR = 3.0
"""How much the penalty on the weights counts, against the loss of all rows together."""


@dataclass(frozen=True)
class _Kept:
    values: Values
    defective: NDArray[np.bool_]
    secret: int
    """A seed that only the plant knows."""


class Rows:
    """Keeps each data set as arrays for as long as it lives, since every step asks for them."""

    def __init__(self, usecase: ProcessUseCase) -> None:
        self.encoding = Encoding(usecase.features)
        self._kept: dict[int, _Kept] = {}

    def _keep(self, dataset: Dataset[Any]) -> _Kept:
        if (key := id(dataset)) not in self._kept:
            self._kept[key] = _Kept(*stacked(dataset, len(self.encoding.names)), int(dataset.digest(), 16))
            weakref.finalize(dataset, self._kept.pop, key, None)
        return self._kept[key]

    def of(self, dataset: Dataset[Any]) -> tuple[Values, NDArray[np.bool_]]:
        kept = self._keep(dataset)
        return kept.values, kept.defective

    def secret_half(self, dataset: Dataset[Any], draw: int) -> Values:
        kept = self._keep(dataset)
        return kept.values[np.random.default_rng([kept.secret, draw]).random(len(kept.values)) < 0.5]

    def inputs(self, values: Values, facts: Arrays) -> Inputs:
        return self.encoding.inputs(values, self.encoding.scaled(values, facts))

    def shareable(self, dataset: Dataset[Any], facts: Arrays) -> Values:
        return without_loners(self.encoding.scaled(self.of(dataset)[0], facts))


@dataclass(frozen=True)
class _Summing(Phase):
    usecase: ProcessUseCase
    rows: Rows
    network: Network


class Census(_Summing):
    def ask(self, step: Step, facts: Arrays) -> Ask:
        return Ask({"counts": (2,)} | self.rows.encoding.census_shapes())

    def contribute(self, step: Step, model: SharedModel, local: Local) -> Contribution:
        values, defective = self.rows.of(local.training)
        counts = {"counts": np.array([len(values), defective.sum()])}
        return Contribution(counts | self.rows.encoding.census(values))

    def absorb(self, step: Step, facts: Arrays, sums: Arrays) -> Outcome:
        rows, defects = sums["counts"]
        if not rows:
            raise UserError("No plant has 10 rows left to train on after some were held out. Add rows.")
        settled = Encoding.settle_census(sums)
        if FINE_TUNING in facts:
            settled["scaling"] = facts["scaling"]
        # Every plant learns these two, so they are rounded too coarsely to be counts.
        odds, size = (
            2 ** (round(2 * math.log2(v)) / 2) for v in ((defects + 1) / (rows - defects + 1), rows)
        )
        training = self.usecase.training
        share = min(1, training.passes / training.rounds if training.passes else ROWS_A_ROUND / size)
        start: Arrays = {
            "odds": np.array([odds]),
            "size": np.array([size]),
            "share": np.array([share]),
            "schedule": np.array([1, math.ceil(share * size), 1]),
            "adam": np.zeros((2, self.network.size), np.float32),
            "adam_steps": np.zeros(1),
            "centres": np.zeros((1, len(self.rows.encoding.numeric))),
            "clusterings": np.zeros(1),
        }
        return Outcome(settled | start)


class Scale(_Summing):
    def ask(self, step: Step, facts: Arrays) -> Ask:
        return Ask({"moments": (3, len(self.rows.encoding.numeric))})

    def contribute(self, step: Step, model: SharedModel, local: Local) -> Contribution:
        return Contribution(
            {"moments": self.rows.encoding.moments(self.rows.of(local.training)[0], model.facts)}
        )

    def absorb(self, step: Step, facts: Arrays, sums: Arrays) -> Outcome:
        return Outcome({} if FINE_TUNING in facts else Encoding.rescale(facts, sums["moments"]))


class Cluster(_Summing):
    """Each step takes a secret half of the rows. Otherwise two steps' sums could differ by one row."""

    def ask(self, step: Step, facts: Arrays) -> Ask:
        return Ask({"clusters": (3, *facts["centres"].shape)})

    def contribute(self, step: Step, model: SharedModel, local: Local) -> Contribution:
        values = self.rows.secret_half(local.training, int(model.facts["clusterings"][0]))
        half = without_loners(self.rows.encoding.scaled(values, model.facts))
        return Contribution({"clusters": novelty.cluster_sums(half, model.facts["centres"])})

    def absorb(self, step: Step, facts: Arrays, sums: Arrays) -> Outcome:
        done = facts["clusterings"] + 1
        wanted = min(novelty.MOST_CENTRES, int(facts["size"][0] / novelty.ROWS_A_CENTRE))
        growing = done[0] <= novelty.STEPS - novelty.SETTLING_STEPS
        centres = novelty.moved(facts["centres"], sums["clusters"], grow_to=wanted * growing)
        return Outcome({"centres": centres, "clusterings": done})


class Scatter(_Summing):
    def ask(self, step: Step, facts: Arrays) -> Ask:
        return Ask({"rows": (1,), "scatter": (len(self.rows.encoding.numeric),) * 2})

    def contribute(self, step: Step, model: SharedModel, local: Local) -> Contribution:
        scaled = self.rows.shareable(local.training, model.facts)
        return Contribution(
            {"rows": np.array([len(scaled)]), "scatter": novelty.scatter(scaled, model.facts["centres"])}
        )

    def absorb(self, step: Step, facts: Arrays, sums: Arrays) -> Outcome:
        return Outcome(novelty.shape_from(sums["scatter"], sums["rows"][0]))


class Train(_Summing):
    """Plants sum their gradients, and one Adam steps on the sum. So the model is the pooled one.

    Several steps at each plant would take fewer rounds, but plants that run different recipes then pull the
    model apart.

    The plants' odds of a defect are added in the loss alone. So a score of 0.5 means "as risky as the
    average part", which is where escapes plus false rejects are fewest, and no threshold has to be fitted
    to a handful of held-out defects.
    """

    def _rate(self, step: Step, facts: Arrays) -> float:
        return Schedule.of(self.usecase.training, facts).rates(step.round)[0]

    def ask(self, step: Step, facts: Arrays) -> Ask:
        size = self.network.size
        sums: dict[str, tuple[int, ...]] = {WEIGHT: (1,), "rows": (1,), "loss": (1,), "gradient": (size,)}
        return Ask(sums, Reach([size], [self._rate(step, facts)]))

    def contribute(self, step: Step, model: SharedModel, local: Local) -> Contribution:
        """Take the step that the last sum gave, and return the gradient there."""
        facts, (values, defective) = model.facts, self.rows.of(local.training)
        mean, square = facts["adam"] / (1 - _BETAS ** max(1, facts["adam_steps"][0]))
        delta = (-self._rate(step, facts) * (mean / (np.sqrt(square) + 1e-8)).clip(-1, 1)).astype(np.float32)
        rows, loss, gradient = len(values), 0.0, np.zeros(self.network.size)
        if rows:
            batch = max(_FEWEST_A_ROUND, round(rows * facts["share"][0]))
            if batch < rows:
                chosen = np.random.default_rng([*local.seed, step.round]).choice(rows, batch, replace=False)
                values, defective = values[chosen], defective[chosen]
            loss, named = loss_and_gradient(
                self.network.named(model.weights + delta),
                self.rows.inputs(values, facts),
                defective,
                shift=math.log(facts["odds"][0]),
                prior=PRIOR / float(facts["size"][0]),
            )
            gradient = self.network.vector(named).astype(float)
        sums = {WEIGHT: min(1, rows), "rows": rows, "loss": rows * loss}
        return Contribution(
            {name: np.array([v]) for name, v in sums.items()} | {"gradient": rows * gradient}, delta
        )

    def absorb(self, step: Step, facts: Arrays, sums: Arrays) -> Outcome:
        gradient = sums["gradient"] / max(1, sums["rows"][0])
        adam = _BETAS * facts["adam"] + (1 - _BETAS) * np.stack([gradient, gradient**2])
        return Outcome(
            {"adam": adam.astype(np.float32), "adam_steps": facts["adam_steps"] + 1},
            loss=float(sums["loss"][0] / max(1, sums["rows"][0])),
        )


class Score(_Summing):
    def ask(self, step: Step, facts: Arrays) -> Ask:
        return Ask({"good": grading.BINS, "defective": grading.BINS, "distances": (2, *grading.BINS)})

    def contribute(self, step: Step, model: SharedModel, local: Local) -> Contribution:
        values, defective = self.rows.of(local.validation)
        logits = logits_of(self.network.named(model.weights), self.rows.inputs(values, model.facts))
        far = novelty.distances(self.rows.encoding.scaled(values, model.facts), model.facts)[0]
        scores = {
            "good": grading.histogram(logits[~defective]),
            "defective": grading.histogram(logits[defective]),
        }
        return Contribution(scores | {"distances": np.stack([grading.histogram(own) for own in far.T])})

    def absorb(self, step: Step, facts: Arrays, sums: Arrays) -> Outcome:
        passed, not_rejected = grading.EDGES.searchsorted([math.log(p / (1 - p)) for p in grading.UNSURE])
        metrics = grading.metrics_of(sums["good"], sums["defective"], passed, not_rejected)
        return Outcome(
            {"limits": novelty.limits(sums["distances"], len(self.rows.encoding.numeric))},
            metrics=metrics,
            finished=self.usecase.training.is_reached(metrics.score),
        )
