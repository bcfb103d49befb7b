"""Anomaly detection as a federated task."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import safetensors.numpy

from fedinspect.errors import UserError
from fedinspect.shared_models.anomaly import fitting, phases, regions
from fedinspect.shared_models.anomaly.mixture import SHAPING_STEPS, Mixture, growing_steps
from fedinspect.shared_models.anomaly.network import Autoencoder, FeatureAutoencoder, PixelAutoencoder, Served
from fedinspect.shared_models.anomaly.scoring import MIXTURES, levels_of
from fedinspect.shared_models.anomaly.settings import AnomalyUseCase
from fedinspect.shared_models.anomaly.views import Views
from fedinspect.shared_models.backbones import PATCH_BACKBONE
from fedinspect.shared_models.bit_depth import released_depths
from fedinspect.shared_models.grading import gate_figures
from fedinspect.shared_models.network_task import NetworkTask, canvas_of, pretrain
from fedinspect.shared_models.release import RANDOM, Origin, Release
from fedinspect.shared_models.task import Arrays, Export, Figure, Scoring, SharedModel, Sources, Step


def _attached(parts: Mapping[str, bytes]) -> Arrays:
    return {name: np.frombuffer(content, np.uint8) for name, content in parts.items()}


class AnomalyTask(NetworkTask[Autoencoder]):
    metric = "AUROC on generated defects"
    usecase: AnomalyUseCase

    def __init__(self, usecase: AnomalyUseCase) -> None:
        self.usecase = usecase
        views = Views(usecase, self.network)
        common = (usecase, self.network, views)
        self.phases = {
            "census": phases.Census(usecase, views),
            "train": phases.Train(*common),
            "basis": fitting.Basis(*common),
            "fit": fitting.Fit(*common),
            "scale": phases.Scale(*common),
            "score": phases.Score(*common),
        }

    def _build(self) -> Autoencoder:
        return FeatureAutoencoder() if self.usecase.model == "features" else PixelAutoencoder()

    def _initialise(self, module: Autoencoder, sources: Sources) -> Origin:
        if isinstance(module, FeatureAutoencoder):
            return pretrain(module.backbone.net, PATCH_BACKBONE, sources, wanted=True)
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
        facts = safetensors.numpy.load(release.part(MIXTURES))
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
        after = [*["fit"] * (growing_steps(self.usecase.components) + SHAPING_STEPS), "scale", "score"]
        return [Step("census"), *first, *(Step(name, rounds) for name in after)]

    def compare(self, candidate: Scoring, current: Scoring) -> Sequence[Figure]:
        return gate_figures(candidate, current, self.metric, defective="flawed")

    def export(self, model: SharedModel) -> Export:
        module, facts = self._loaded(model), model.facts
        inference, canvas = (
            {"threshold": float(facts["threshold"][0]), **released_depths(facts)},
            canvas_of(facts),
        )
        export = self._export(module, canvas, ["cells", "errors"], inference, served=Served(module, facts))
        kept = {name: np.ascontiguousarray(facts[name]) for name in ("centre", "whitening", "usual")}
        for level in levels_of(self.usecase, canvas):
            kept |= Mixture.of(facts, level.name).facts(level.name)
        detector = {name: array.tobytes() for name, array in model.attachments.items()}
        return replace(export, parts={**export.parts, MIXTURES: safetensors.numpy.save(kept), **detector})


TASK = AnomalyTask
