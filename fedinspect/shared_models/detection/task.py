"""Detection as a federated task."""

from collections.abc import Sequence

import numpy as np

from fedinspect.shared_models.backbones import BACKBONES
from fedinspect.shared_models.detection.network import Detector
from fedinspect.shared_models.detection.phases import Census, Score, Train
from fedinspect.shared_models.detection.settings import DetectionUseCase
from fedinspect.shared_models.detection.weights import load_checkpoint, load_release_weights
from fedinspect.shared_models.network_task import RANDOM, NetworkTask, canvas_of, own_origin, pretrain
from fedinspect.shared_models.release import Metrics, Origin, Release
from fedinspect.shared_models.schedule import training_plan
from fedinspect.shared_models.task import Export, SharedModel, Sources, Step
from fedinspect.usecase import UseCase, name_key

TOLERANCE = 0.03
"""How far below the current release a sound candidate may score: seeds differ by about 0.02."""


class DetectionTask(NetworkTask[Detector]):
    metric = "mAP50"
    usecase: DetectionUseCase

    def __init__(self, usecase: DetectionUseCase) -> None:
        self.usecase = usecase
        self.phases = {
            "census": Census(usecase),
            "train": Train(usecase, self.network),
            "score": Score(usecase, self.network),
        }

    def _build(self) -> Detector:
        return Detector(self.usecase.network, len(self.usecase.classes), pretrained=self.usecase.pretrained)

    def _initialise(self, module: Detector, sources: Sources) -> Origin:
        if backbone := BACKBONES.get(self.usecase.network):
            return pretrain(module.yolo.model[0].net, backbone, sources, wanted=self.usecase.pretrained)
        if not sources.weights:
            return RANDOM
        load_checkpoint(module, sources.weights)
        return own_origin(sources.weights, "AGPL-3.0, unless its maker states otherwise")

    def model_of(self, release: Release, seed: int = 0) -> SharedModel:
        detector = self._new(seed)
        load_release_weights(detector, self._stored_weights(release))
        return self._continuing(detector, release)

    def plan(self) -> Sequence[Step]:
        return training_plan(self.usecase.training)

    def objection(self, candidate: Metrics, current: Metrics, earlier: UseCase) -> str | None:
        """Only the classes that both know count, so that a new one cannot hide a loss."""
        assert isinstance(earlier, DetectionUseCase)
        known = set(map(name_key, earlier.classes))
        names = [name for name in current.by_class if name_key(name) in known]
        if not names:
            return (
                "the plants hold out no images of the current release's classes, so the two cannot be "
                "compared"
            )
        new, old = (
            np.array([metrics.by_class[name]["AP50"] for name in names]) for metrics in (candidate, current)
        )
        if new.mean() >= old.mean() - TOLERANCE:
            return None
        return (
            f"its {self.metric} is {new.mean():.3f} against the current release's {old.mean():.3f}, "
            f"more than {TOLERANCE} lower; '{names[(new - old).argmin()]}' lost most"
        )

    def export(self, model: SharedModel) -> Export:
        inference = {"thresholds": [round(float(threshold), 4) for threshold in model.facts["thresholds"]]}
        return self._export(self._loaded(model), canvas_of(model.facts), ["distances", "logits"], inference)


TASK = DetectionTask
