"""A task from outside the package: ok or nok, by logistic regression on an image's grey levels.

Its use case is `id: parts` and `task: brightness`. A plant's data has the folders `ok` and `nok`.

fedinspect simulate usecase.yaml plant-a plant-b --plugin brightness_task.py
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import safetensors.numpy
from pydantic import Field

from fedinspect.api import Evaluation, Inspection, Inspector, Release, UseCase, Verdict, plugins
from fedinspect.api.plugins import (
    WEIGHT,
    Arrays,
    Ask,
    Contribution,
    Dataset,
    Local,
    Outcome,
    SharedModel,
    Step,
)

BINS = 16
STEPS = 10
PART = "weights.safetensors"


class BrightnessUseCase(UseCase):
    task: Literal["brightness"]
    step_size: float = Field(1, gt=0)


def features(picture: plugins.Picture) -> plugins.Vector:
    counts = np.histogram(picture.pixels, BINS, (0, 256))[0]
    return np.asarray(np.sqrt(counts / counts.sum()), np.float32)


def table(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return a row of features for each image, and 1 where it is defective."""
    rows = np.array([features(image.picture()) for image in data.examples]).reshape(-1, BINS)
    return rows, np.array([plugins.is_defective(image) for image in data.examples], np.float32)


def chance(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.asarray((1 + np.tanh(rows @ weights / 2)) / 2)


class Train(plugins.Phase):
    def __init__(self, step_size: float) -> None:
        self.step_size = step_size

    def ask(self, step: Step, facts: Arrays) -> Ask:
        """No feature is above 1, so no step moves a weight by more than the step size."""
        return Ask({WEIGHT: (1,)}, plugins.Reach([BINS], [STEPS * self.step_size]))

    def contribute(self, step: Step, model: SharedModel, local: Local) -> Contribution:
        (rows, defective), weights = table(local.training), model.weights.copy()
        for _ in range(STEPS if len(rows) else 0):
            weights -= self.step_size * rows.T @ (chance(rows, weights) - defective) / len(rows)
        return Contribution({WEIGHT: np.array([min(1, len(rows))])}, weights - model.weights)

    def absorb(self, step: Step, facts: Arrays, sums: Arrays) -> Outcome:
        return Outcome()


class Score(plugins.Phase):
    def ask(self, step: Step, facts: Arrays) -> Ask:
        return Ask({"right": (1,), "images": (1,)})

    def contribute(self, step: Step, model: SharedModel, local: Local) -> Contribution:
        rows, defective = table(local.validation)
        right = (chance(rows, model.weights) > 0.5) == defective
        return Contribution({"right": np.array([right.sum()]), "images": np.array([len(rows)])})

    def absorb(self, step: Step, facts: Arrays, sums: Arrays) -> Outcome:
        right, images = sums["right"][0], sums["images"][0]
        return Outcome(metrics=plugins.Metrics(score=right / images if images else None))


class BrightnessTask(plugins.Task):
    metric = "accuracy"

    def __init__(self, usecase: BrightnessUseCase) -> None:
        self.usecase, self.phases = usecase, {"train": Train(usecase.step_size), "score": Score()}

    def start(self, seed: int, sources: plugins.Sources | None = None) -> tuple[SharedModel, plugins.Origin]:
        return SharedModel(
            np.random.default_rng(seed).normal(0, 0.1, BINS).astype(np.float32), {}
        ), plugins.RANDOM

    def model_of(self, release: Release, seed: int = 0) -> SharedModel:
        return SharedModel(safetensors.numpy.load(release.part(PART))["weights"], {})

    def plan(self) -> Sequence[Step]:
        rounds = range(self.usecase.training.rounds)
        return [step for done in rounds for step in (Step("train", done), Step("score", done + 1))]

    def export(self, model: SharedModel) -> plugins.Export:
        return plugins.Export({PART: safetensors.numpy.save({"weights": model.weights})}, {}, BINS)


class BrightnessInspector(Inspector):
    def __init__(self, release: Release, *, bulk: bool = False) -> None:
        super().__init__(release, bulk=bulk)
        self.weights = safetensors.numpy.load(release.part(PART))["weights"]

    def _judge(self, picture: plugins.Picture, min_confidence: float | None) -> Inspection:
        score = float(chance(features(picture), self.weights))
        return Inspection(Verdict.NOK if score > 0.5 else Verdict.OK, score)

    def evaluate(self, dataset: Dataset) -> Evaluation:
        rows, defective = table(dataset)
        right = (chance(rows, self.weights) > 0.5) == defective
        return Evaluation({"accuracy": float(right.mean()) if len(rows) else None}, {})


def read(usecase: BrightnessUseCase, source: Path) -> Dataset:
    return plugins.read_graded(source, {})


plugins.register_task("brightness", BrightnessUseCase, BrightnessTask, BrightnessInspector, read)
