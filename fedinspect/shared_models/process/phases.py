"""A process model's phases: census, scaling, operating points, their scatter, training and scoring."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedinspect.datasets.labelled import Dataset
from fedinspect.errors import UserError
from fedinspect.shared_models import grading
from fedinspect.shared_models.flat_network import FlatNetwork
from fedinspect.shared_models.process import novelty
from fedinspect.shared_models.process.encoding import Encoding, stacked, without_loners
from fedinspect.shared_models.process.model import UNSURE
from fedinspect.shared_models.process.network import ProcessNetwork
from fedinspect.shared_models.process.settings import ProcessUseCase
from fedinspect.shared_models.process.values import Values
from fedinspect.shared_models.release import Metrics
from fedinspect.shared_models.schedule import SIZE_CENSUS, count_examples, settle_schedule
from fedinspect.shared_models.task import Arrays, Ask, Contribution, Local, Outcome, Phase, SharedModel, Step
from fedinspect.shared_models.tasks import FINE_TUNING
from fedinspect.shared_models.training import TrainingPhase

BATCH = 256
PRIOR = 1.0
"""How much the penalty on the weights counts, against the loss of all rows together."""

Network = Callable[[], FlatNetwork[ProcessNetwork]]


class Rows:
    """Keeps the last few data sets as arrays, since every step asks for them."""

    def __init__(self, usecase: ProcessUseCase) -> None:
        self.encoding = Encoding(usecase.features)
        self._kept: dict[int, tuple[Dataset[Any], Values, NDArray[np.bool_]]] = {}

    def of(self, dataset: Dataset[Any]) -> tuple[Values, NDArray[np.bool_]]:
        if id(dataset) not in self._kept:
            if len(self._kept) >= 64:
                self._kept.clear()
            self._kept[id(dataset)] = (dataset, *stacked(dataset, len(self.encoding.names)))
        return self._kept[id(dataset)][1:]

    def inputs(self, values: Values, facts: Arrays) -> Tensor:
        return torch.from_numpy(self.encoding.inputs(values, self.encoding.scaled(values, facts)))

    def shareable(self, dataset: Dataset[Any], facts: Arrays) -> Values:
        return without_loners(self.encoding.scaled(self.of(dataset)[0], facts))


@dataclass(frozen=True)
class _Summing(Phase):
    usecase: ProcessUseCase
    rows: Rows


class Census(_Summing):
    def ask(self, step: Step, facts: Arrays) -> Ask:
        return Ask(SIZE_CENSUS | {"defects": (1,)} | self.rows.encoding.census_shapes())

    def contribute(self, step: Step, model: SharedModel, local: Local) -> Contribution:
        values, defective = self.rows.of(local.training)
        counts = count_examples(len(values)) | {"defects": defective.sum(keepdims=True)}
        return Contribution(counts | self.rows.encoding.census(values))

    def absorb(self, step: Step, facts: Arrays, sums: Arrays) -> Outcome:
        (rows,), (defects,) = sums["examples"], sums["defects"]
        if not rows:
            raise UserError("No plant has 10 rows left to train on after some were held out. Add rows.")
        settled = Encoding.settle_census(sums)
        if FINE_TUNING in facts:
            settled["scaling"] = facts["scaling"]
        # Every plant learns these two, so they are rounded too coarsely to be counts.
        odds, size = (
            2 ** (round(2 * math.log2(v)) / 2) for v in ((defects + 1) / (rows - defects + 1), rows)
        )
        return Outcome(
            settle_schedule(self.usecase.training, sums, BATCH)
            | settled
            | {"odds": np.array([odds]), "size": np.array([size])}
            | {"centres": np.zeros((1, len(self.rows.encoding.numeric))), "clusterings": np.zeros(1)}
        )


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
        scaled = self.rows.encoding.scaled(self.rows.of(local.training)[0], model.facts)
        random = np.random.default_rng([int(local.training.digest(), 16), int(model.facts["clusterings"][0])])
        half = without_loners(scaled[random.random(len(scaled)) < 0.5])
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


class Train(TrainingPhase[ProcessNetwork]):
    """The plants' odds of a defect are added in the loss alone.

    So a score of 0.5 means "as risky as the average part", which is where escapes plus false rejects are
    fewest, and no threshold has to be fitted to a handful of held-out defects.
    """

    def __init__(self, usecase: ProcessUseCase, rows: Rows, network: Network) -> None:
        super().__init__(usecase.training, network)
        self._rows = rows

    def losses(
        self, batches: NDArray[np.int64], model: SharedModel, local: Local, random: np.random.Generator
    ) -> Iterator[Tensor]:
        module, (values, defective) = self._network().module, self._rows.of(local.training)
        shift, prior = math.log(model.facts["odds"][0]), PRIOR / model.facts["size"][0]
        for batch in batches:
            logits = module(self._rows.inputs(values[batch], model.facts)) + shift
            labels = torch.from_numpy(defective[batch].astype(np.float32))
            yield (
                torch.nn.functional.binary_cross_entropy_with_logits(logits, labels)
                + prior * module.penalty()
            )


def share_below(counts: Values, score: float) -> float:
    return float(counts[math.log(score / (1 - score)) > grading.EDGES].sum() / counts.sum())


@dataclass(frozen=True)
class Score(_Summing):
    network: Network

    def ask(self, step: Step, facts: Arrays) -> Ask:
        return Ask({"good": grading.BINS, "defective": grading.BINS, "distances": (2, *grading.BINS)})

    def contribute(self, step: Step, model: SharedModel, local: Local) -> Contribution:
        values, defective = self.rows.of(local.validation)
        self.network().load(model)
        with torch.no_grad():
            logits = self.network().module(self.rows.inputs(values, model.facts)).numpy()
        far = novelty.distances(self.rows.encoding.scaled(values, model.facts), model.facts)[0]
        scores = {
            "good": grading.histogram(logits[~defective]),
            "defective": grading.histogram(logits[defective]),
        }
        return Contribution(scores | {"distances": np.stack([grading.histogram(own) for own in far.T])})

    def absorb(self, step: Step, facts: Arrays, sums: Arrays) -> Outcome:
        good, defective = sums["good"], sums["defective"]
        metrics = Metrics(
            score=None, unscored=[name for name in ("good", "defective") if not sums[name].any()]
        )
        if (auroc := grading.auroc_of_counts(good, defective)) is not None:
            figures = {
                "AUROC": round(auroc, 3),
                "escapes": round(share_below(defective, UNSURE[0]), 2),
                "false rejects": round(1 - share_below(good, UNSURE[1]), 2),
            }
            metrics = Metrics(score=round(auroc, 4), by_class={"defective": figures})
        return Outcome(
            {"limits": novelty.limits(sums["distances"], len(self.rows.encoding.numeric))},
            metrics=metrics,
            finished=self.usecase.training.is_reached(auroc),
        )
