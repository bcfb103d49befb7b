"""Anomaly detection as a federated task."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import safetensors.numpy
import torch

from fedinspect.errors import UserError
from fedinspect.shared_models.anomaly import phases, regions
from fedinspect.shared_models.anomaly.mixture import Mixture, fitting_steps
from fedinspect.shared_models.anomaly.network import (
    BACKBONE,
    Autoencoder,
    FeatureAutoencoder,
    PixelAutoencoder,
)
from fedinspect.shared_models.anomaly.settings import AnomalyUseCase
from fedinspect.shared_models.anomaly.views import Views
from fedinspect.shared_models.network_task import RANDOM, NetworkTask, canvas_of, pretrain
from fedinspect.shared_models.release import Metrics, Origin, Release
from fedinspect.shared_models.task import Arrays, Export, SharedModel, Sources, Step
from fedinspect.usecase import UseCase

MIXTURE = "mixture.safetensors"
TOLERANCES = {"AUROC": 0.04, "caught": 0.15}
"""`caught` is taken at the stated false-reject rate, so it rests on the few worst good parts."""


def _attached(parts: Mapping[str, bytes]) -> Arrays:
    return {name: np.frombuffer(content, np.uint8) for name, content in parts.items()}


class AnomalyTask(NetworkTask[Autoencoder]):
    metric = "AUROC on generated defects"
    usecase: AnomalyUseCase

    def __init__(self, usecase: AnomalyUseCase) -> None:
        self.usecase = usecase
        common = (usecase, self.network, Views(usecase, self.network))
        self.phases = {
            "census": phases.Census(*common),
            "train": phases.Train(*common),
            "basis": phases.Basis(*common),
            "fit": phases.Fit(*common),
            "scale": phases.Scale(*common),
            "score": phases.Score(*common),
        }

    def _build(self) -> Autoencoder:
        return FeatureAutoencoder() if self.usecase.model == "features" else PixelAutoencoder()

    def _initialise(self, module: Autoencoder, sources: Sources) -> Origin:
        if isinstance(module, FeatureAutoencoder):
            return pretrain(module.backbone.net, BACKBONE, sources, wanted=True)
        if sources.weights:
            raise UserError("The pixel autoencoder starts at random; leave out --weights.")
        return RANDOM

    def start(self, seed: int, sources: Sources | None = None) -> tuple[SharedModel, Origin]:
        parts = regions.detector_parts(sources.detector) if sources and sources.detector else {}
        if self.usecase.detector != (regions.pin_of(parts) if parts else None):
            raise UserError(
                "--detector must be the release that the use case pins; 'init anomaly --detector' pins one."
            )
        model, origin = super().start(seed, sources)
        return replace(model, attachments=_attached(parts)), origin

    def model_of(self, release: Release, seed: int = 0) -> SharedModel:
        model = super().model_of(release, seed)
        facts = safetensors.numpy.load(release.part(MIXTURE)) | {
            "scales": np.array(release.manifest.inference["scales"])
        }
        parts = {name: release.part(name) for name in regions.PARTS if self.usecase.detector}
        return SharedModel(model.weights, model.facts | facts, _attached(parts))

    def plan(self) -> Sequence[Step]:
        rounds = self.usecase.training.rounds
        training = [Step("train", done) for done in range(rounds)]
        # Pretrained features are known before training, and a code only after it.
        first = (
            [Step("basis"), *training]
            if self.usecase.model == "features"
            else [*training, Step("basis", rounds)]
        )
        after = [*["fit"] * fitting_steps(self.usecase.components), "scale", "score"]
        return [Step("census"), *first, *(Step(name, rounds) for name in after)]

    def objection(self, candidate: Metrics, current: Metrics, earlier: UseCase) -> str | None:
        (new,), (old,) = candidate.by_class.values(), current.by_class.values()
        for name, tolerance in TOLERANCES.items():
            if new[name] < old[name] - tolerance:
                return (
                    f"on generated defects, at {new['false rejects']:.1%} false rejects, '{name}' is "
                    f"{new[name]:.2f} "
                    f"against the current release's {old[name]:.2f}, more than {tolerance} lower"
                )
        return None

    def export(self, model: SharedModel) -> Export:
        module, facts = self._loaded(model), model.facts
        inference = {"scales": facts["scales"].tolist(), "threshold": float(facts["threshold"][0])}
        served = phases.Maps(module, facts, torch.device("cpu"))
        export = self._export(module, canvas_of(facts), ["maps"], inference, served=served)
        fitted = safetensors.numpy.save(
            {name: np.ascontiguousarray(facts[name]) for name in (*Mixture.FACTS, "whitening")}
        )
        detector = {name: array.tobytes() for name, array in model.attachments.items()}
        return replace(export, parts={**export.parts, MIXTURE: fitted, **detector})


TASK = AnomalyTask
