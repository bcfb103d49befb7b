"""Seam classification as a federated task."""

from collections.abc import Sequence

from fedinspect.shared_models.grading import gate_figures
from fedinspect.shared_models.network_task import NetworkTask, canvas_of, pretrain
from fedinspect.shared_models.release import Origin
from fedinspect.shared_models.schedule import training_plan
from fedinspect.shared_models.seam.network import FullLength, Inception, SeamNetwork
from fedinspect.shared_models.seam.phases import Census, Score, Train
from fedinspect.shared_models.seam.settings import SeamUseCase
from fedinspect.shared_models.task import Export, Figure, Scoring, SharedModel, Sources, Step


class SeamTask(NetworkTask[SeamNetwork]):
    metric = "AUROC"
    usecase: SeamUseCase

    def __init__(self, usecase: SeamUseCase) -> None:
        self.usecase = usecase
        self.phases = {
            "census": Census(usecase),
            "train": Train(usecase, self.network),
            "score": Score(usecase, self.network),
        }

    def _build(self) -> SeamNetwork:
        kind = FullLength if self.usecase.model == "full-length" else Inception
        return kind(pretrained=self.usecase.pretrained and not self.usecase.training.textbook)

    def _initialise(self, module: SeamNetwork, sources: Sources) -> Origin:
        return pretrain(module.layers(), module.source, sources, wanted=self.usecase.pretrained)

    def plan(self) -> Sequence[Step]:
        return training_plan(self.usecase.training)

    def compare(self, candidate: Scoring, current: Scoring) -> Sequence[Figure]:
        return gate_figures(candidate, current, self.metric, defective="defective")

    def export(self, model: SharedModel) -> Export:
        inference = {"threshold": float(model.facts["threshold"][0])}
        any_width = self.usecase.model == "full-length"
        return self._export(
            self._loaded(model), canvas_of(model.facts), ["logits"], inference, any_width=any_width
        )


TASK = SeamTask
