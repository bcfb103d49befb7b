"""Detection as a federated task."""

from collections.abc import Sequence
from functools import cache

from fedinspect.shared_models.backbones import BACKBONES
from fedinspect.shared_models.bit_depth import released_depths
from fedinspect.shared_models.detection import counts
from fedinspect.shared_models.detection.network import Detector
from fedinspect.shared_models.detection.phases import Census, Score, Train
from fedinspect.shared_models.detection.settings import DetectionUseCase
from fedinspect.shared_models.detection.weights import load_checkpoint, load_release_weights
from fedinspect.shared_models.flat_network import FlatNetwork
from fedinspect.shared_models.hardware import training_device
from fedinspect.shared_models.network_task import NetworkTask, canvas_of, own_origin, pretrain
from fedinspect.shared_models.release import RANDOM, Origin, Release
from fedinspect.shared_models.schedule import training_plan
from fedinspect.shared_models.task import Export, Figure, Scoring, SharedModel, Sources, Step

TOLERANCES = {"mAP50": 0.03, "F1": 0.05}
"""How far below the current release a sound candidate may score: seeds differ by about 0.02 in mAP50."""


class DetectionTask(NetworkTask[Detector]):
    metric = "mAP50"
    usecase: DetectionUseCase

    def __init__(self, usecase: DetectionUseCase) -> None:
        self.usecase = usecase
        self.phases = {
            "census": Census(usecase),
            "train": Train(usecase, self.network, cache(lambda: FlatNetwork(self._new(), training_device()))),
            "score": Score(usecase, self.network),
        }

    def _build(self) -> Detector:
        spared = self.usecase.pretrained and not self.usecase.training.textbook
        return Detector(self.usecase.network, len(self.usecase.classes), pretrained=spared)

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

    def compare(self, candidate: Scoring, current: Scoring) -> Sequence[Figure]:
        """Only the classes that both know count, so that a new one cannot hide a loss."""
        known = len(current.facts["thresholds"])
        new, old = (
            counts.quality(one.counts, one.facts["thresholds"][:known]) for one in (candidate, current)
        )
        return [Figure(name, new[name], old[name], TOLERANCES[name]) for name in new]

    def export(self, model: SharedModel) -> Export:
        inference = {"thresholds": [round(float(threshold), 4) for threshold in model.facts["thresholds"]]}
        return self._export(
            self._loaded(model),
            canvas_of(model.facts),
            ["distances", "logits"],
            inference | released_depths(model.facts),
        )


TASK = DetectionTask
