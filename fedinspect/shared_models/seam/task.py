"""Seam classification as a federated task."""

from collections.abc import Sequence

from fedinspect.shared_models.network_task import NetworkTask, canvas_of, pretrain
from fedinspect.shared_models.release import Metrics, Origin
from fedinspect.shared_models.schedule import training_plan
from fedinspect.shared_models.seam.network import FullLength, Inception, SeamNetwork
from fedinspect.shared_models.seam.phases import Census, Score, Train
from fedinspect.shared_models.seam.settings import SeamUseCase
from fedinspect.shared_models.task import Export, SharedModel, Sources, Step
from fedinspect.usecase import UseCase

TOLERANCE = 0.04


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
        return (FullLength if self.usecase.model == "full-length" else Inception)(
            pretrained=self.usecase.pretrained
        )

    def _initialise(self, module: SeamNetwork, sources: Sources) -> Origin:
        return pretrain(module.layers(), module.source, sources, wanted=self.usecase.pretrained)

    def plan(self) -> Sequence[Step]:
        return training_plan(self.usecase.training)

    def objection(self, candidate: Metrics, current: Metrics, earlier: UseCase) -> str | None:
        if candidate.score is None or current.score is None:
            return "the plants do not hold out both good and defective scans, so the two cannot be compared"
        if candidate.score >= current.score - TOLERANCE:
            return None
        return (
            f"its AUROC is {candidate.score:.3f} against the current release's {current.score:.3f}, more "
            f"than {TOLERANCE} lower"
        )

    def export(self, model: SharedModel) -> Export:
        inference = {"threshold": float(model.facts["threshold"][0])}
        any_width = self.usecase.model == "full-length"
        return self._export(
            self._loaded(model), canvas_of(model.facts), ["logits"], inference, any_width=any_width
        )


TASK = SeamTask
