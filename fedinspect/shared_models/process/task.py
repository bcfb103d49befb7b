"""Predicting quality from production parameters as a federated task."""

from collections.abc import Sequence

import numpy as np
import safetensors.numpy
import torch

from fedinspect.errors import UserError
from fedinspect.shared_models.flat_network import FlatNetwork
from fedinspect.shared_models.network_task import RANDOM, NetworkTask
from fedinspect.shared_models.process import novelty, phases
from fedinspect.shared_models.process.encoding import CLIPS
from fedinspect.shared_models.process.model import STATISTICS, STORED_FACTS, logits_of
from fedinspect.shared_models.process.network import ProcessNetwork
from fedinspect.shared_models.process.settings import ProcessUseCase
from fedinspect.shared_models.release import WEIGHTS, Origin, Release
from fedinspect.shared_models.schedule import training_plan
from fedinspect.shared_models.task import Export, Figure, Scoring, SharedModel, Sources, Step

_CPU = torch.device("cpu")
_TOLERANCES = {"good": 0.1, "defective": 0.15}


class ProcessTask(NetworkTask[ProcessNetwork]):
    metric = "AUROC"
    usecase: ProcessUseCase

    def __init__(self, usecase: ProcessUseCase) -> None:
        self.usecase, self._rows = usecase, phases.Rows(usecase)
        self._network = FlatNetwork(self._new(), _CPU)  # too small for a GPU to help
        self.phases = {
            "census": phases.Census(usecase, self._rows),
            "scale": phases.Scale(usecase, self._rows),
            "cluster": phases.Cluster(usecase, self._rows),
            "scatter": phases.Scatter(usecase, self._rows),
            "train": phases.Train(usecase, self._rows, self.network),
            "score": phases.Score(usecase, self._rows, self.network),
        }

    def _build(self) -> ProcessNetwork:
        return ProcessNetwork(self._rows.encoding.width, neural=self.usecase.model == "neural")

    def _initialise(self, module: ProcessNetwork, sources: Sources) -> Origin:
        if sources.weights or sources.detector:
            raise UserError("A process model starts at random; leave out --weights and --detector.")
        return RANDOM

    def _continuing(self, module: ProcessNetwork, release: Release) -> SharedModel:
        model = FlatNetwork(module, _CPU).snapshot()
        return SharedModel(model.weights, model.facts | safetensors.numpy.load(release.part(STATISTICS)))

    def plan(self) -> Sequence[Step]:
        census, *training = training_plan(self.usecase.training)
        of_numbers = ["scale"] * len(CLIPS) + ["cluster"] * novelty.STEPS
        sums = of_numbers if len(self._rows.encoding.numeric) else []
        return [census, *map(Step, sums), Step("scatter"), *training]

    def compare(self, candidate: Scoring, current: Scoring) -> Sequence[Figure]:
        figures = list(super().compare(candidate, current))
        for side, name in (("good", "share of good parts passed"), ("defective", "share of defects caught")):
            if candidate.counts[side].any():
                passed = (phases.share_below(one.counts[side], 0.5) for one in (candidate, current))
                new, old = (share if side == "good" else 1 - share for share in passed)
                figures.append(Figure(name, new, old, _TOLERANCES[side]))
        return figures

    def export(self, model: SharedModel) -> Export:
        module = self._loaded(model)
        weights = {name: tensor.numpy().copy() for name, tensor in module.state_dict().items()}
        probes = np.random.default_rng(0).normal(size=(16, self._rows.encoding.width)).astype(np.float32)
        with torch.no_grad():
            if not np.allclose(
                logits_of(weights, probes), module(torch.from_numpy(probes)).numpy(), atol=0.01
            ):
                raise UserError("The exported model disagrees with the trained one, so nothing was released.")
        statistics = {name: np.ascontiguousarray(model.facts[name]) for name in STORED_FACTS}
        parts = {WEIGHTS: safetensors.numpy.save(weights), STATISTICS: safetensors.numpy.save(statistics)}
        return Export(parts, {}, parameters=len(model.weights))


TASK = ProcessTask
