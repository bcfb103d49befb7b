"""Predicting quality from production parameters as a federated task."""

from collections.abc import Sequence

import numpy as np
import safetensors.numpy

from fedinspect.errors import UserError
from fedinspect.shared_models.grading import AUROC_TOLERANCE, threshold_figures
from fedinspect.shared_models.process import novelty, phases
from fedinspect.shared_models.process.encoding import CLIPS
from fedinspect.shared_models.process.network import Network
from fedinspect.shared_models.process.settings import ProcessUseCase
from fedinspect.shared_models.release import RANDOM, WEIGHTS, Origin, Release
from fedinspect.shared_models.schedule import training_plan
from fedinspect.shared_models.task import Export, Figure, Scoring, SharedModel, Sources, Step, Task
from fedinspect.shared_models.tasks import require_continuable

STATISTICS = "statistics.safetensors"
_STORED_FACTS = ("scaling", "gaps", "categories", "centres", "leeway", "whitening", "limits")


class ProcessTask(Task):
    metric = "AUROC"
    tolerance = AUROC_TOLERANCE
    usecase: ProcessUseCase

    def __init__(self, usecase: ProcessUseCase) -> None:
        self.usecase, self._rows = usecase, phases.Rows(usecase)
        self._network = Network(self._rows.encoding.width, neural=usecase.model == "neural")
        common = (usecase, self._rows, self._network)
        self.phases = {
            "census": phases.Census(*common),
            "scale": phases.Scale(*common),
            "cluster": phases.Cluster(*common),
            "scatter": phases.Scatter(*common),
            "train": phases.Train(*common),
            "score": phases.Score(*common),
        }

    def start(self, seed: int, sources: Sources | None = None) -> tuple[SharedModel, Origin]:
        if sources and (sources.weights or sources.detector):
            raise UserError("A process model starts at random; leave out --weights and --detector.")
        return SharedModel(self._network.at_random(seed), {}), RANDOM

    def model_of(self, release: Release, seed: int = 0) -> SharedModel:
        require_continuable(self.usecase, release)
        weights, facts = (safetensors.numpy.load(release.part(part)) for part in (WEIGHTS, STATISTICS))
        return SharedModel(self._network.vector(weights), facts)

    def plan(self) -> Sequence[Step]:
        census, *training = training_plan(self.usecase.training)
        of_numbers = ["scale"] * len(CLIPS) + ["cluster"] * novelty.STEPS
        sums = of_numbers if len(self._rows.encoding.numeric) else []
        return [census, *map(Step, sums), Step("scatter"), *training]

    def compare(self, candidate: Scoring, current: Scoring) -> Sequence[Figure]:
        new, old = (Scoring({"threshold": np.zeros(1)}, one.counts) for one in (candidate, current))
        return [*super().compare(candidate, current), *threshold_figures(new, old, "defective")]

    def export(self, model: SharedModel) -> Export:
        statistics = {name: np.ascontiguousarray(model.facts[name]) for name in _STORED_FACTS}
        parts = {WEIGHTS: self._network.named(model.weights), STATISTICS: statistics}
        return Export(
            {name: safetensors.numpy.save(arrays) for name, arrays in parts.items()}, {}, len(model.weights)
        )


TASK = ProcessTask
