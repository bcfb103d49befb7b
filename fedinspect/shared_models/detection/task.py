"""Detection as a federated task."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from fedinspect.errors import UserError
from fedinspect.shared_models.detection import weights as sources
from fedinspect.shared_models.detection.network import Detector
from fedinspect.shared_models.detection.phases import Census, Score, Train, canvas_of
from fedinspect.shared_models.detection.settings import BACKBONES, GRAPH, WEIGHTS, DetectionUseCase
from fedinspect.shared_models.flat_network import FlatNetwork
from fedinspect.shared_models.hardware import seeded, training_device
from fedinspect.shared_models.pretrained import timm_weights
from fedinspect.shared_models.release import Metrics, Origin, Release
from fedinspect.shared_models.schedule import training_plan
from fedinspect.shared_models.task import Export, SharedModel, Step, Task
from fedinspect.shared_models.tasks import parse_usecase
from fedinspect.usecase import UseCase, name_key

TOLERANCE = 0.03
"""How far below the current release a sound candidate may score: seeds differ by about 0.02."""


class DetectionTask(Task):
    metric = "mAP50"
    usecase: DetectionUseCase

    def __init__(self, usecase: DetectionUseCase) -> None:
        self.usecase = usecase
        self._network: FlatNetwork | None = None
        self.phases = {
            "census": Census(usecase),
            "train": Train(usecase, self.network),
            "score": Score(usecase, self.network),
        }

    def network(self) -> FlatNetwork:
        """Return the working copy. Each use loads a shared model into it first."""
        if self._network is None:
            detector = self._new_detector(0)
            self._network = FlatNetwork(detector, detector.pace, training_device())
        return self._network

    def _new_detector(self, seed: int) -> Detector:
        with seeded(seed):
            return Detector(
                self.usecase.network, len(self.usecase.classes), pretrained=self.usecase.pretrained
            )

    def start(self, seed: int, weights: Path | None = None) -> tuple[SharedModel, Origin]:
        detector, backbone = self._new_detector(seed), BACKBONES.get(self.usecase.network)
        origin = Origin(weights="random weights", licence="none")
        if weights:
            if not weights.is_file():
                raise UserError(f"{weights} is not a file of weights.")
            (sources.load_backbone if backbone else sources.load_checkpoint)(detector, weights)
            digest = hashlib.sha256(weights.read_bytes()).hexdigest()
            licence = "as its maker states" if backbone else "AGPL-3.0, unless its maker states otherwise"
            origin = Origin(weights=f"the starter's own checkpoint, SHA-256 {digest}", licence=licence)
        elif backbone and self.usecase.pretrained:
            sources.load_backbone(detector, timm_weights(backbone.timm_name))
            origin = Origin(weights=f"timm/{backbone.timm_name}", licence=backbone.licence)
        return _flat(detector).snapshot(), origin

    def model_of(self, release: Release, seed: int = 0) -> SharedModel:
        earlier = parse_usecase(release.manifest.usecase, release.folder)
        if obstacle := self.usecase.obstacle_to_continuing(earlier):
            raise UserError(f"Training cannot continue from {release.name}: {obstacle}.")
        detector = self._new_detector(seed)
        sources.load_release_weights(detector, safetensors.torch.load(release.part(WEIGHTS)))
        model = _flat(detector).snapshot()
        facts = {"canvas": np.array(release.manifest.inference["image_size"]), "released": np.ones(1)}
        return SharedModel(model.weights, model.facts | facts)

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
            f"its {self.metric} is {new.mean():.3f} against the current release's {old.mean():.3f}, more "
            "than "
            f"{TOLERANCE} lower; '{names[(new - old).argmin()]}' lost most"
        )

    def export(self, model: SharedModel) -> Export:
        from fedinspect.shared_models.export import to_onnx  # plants need no ONNX to train

        network = _flat(self._new_detector(0))
        network.load(model)
        state = {name: tensor.clone() for name, tensor in network.module.state_dict().items()}
        canvas = canvas_of(model.facts)
        graph = to_onnx(network.module, canvas, ["distances", "logits"])
        thresholds = [round(float(threshold), 4) for threshold in model.facts["thresholds"]]
        return Export(
            {WEIGHTS: safetensors.torch.save(state), GRAPH: graph},
            {"image_size": list(canvas), "thresholds": thresholds},
            parameters=sum(weight.numel() for weight in network.module.parameters()),
        )


def _flat(detector: Detector) -> FlatNetwork:
    return FlatNetwork(detector, detector.pace, torch.device("cpu"))


TASK = DetectionTask
