"""A task with no network and no images, so that the federation can be run hard and fast.

Each plant pulls the weights toward its own target. `python -m tests.rig.stand_in` is the
command line with this task added.
"""

import json
import time
from typing import Literal

import numpy as np

from fedinspect.cli import main
from fedinspect.datasets.labelled import Dataset, LabelledImage
from fedinspect.errors import UserError
from fedinspect.shared_models.inspection import Evaluation, Inspector
from fedinspect.shared_models.release import RANDOM, Metrics
from fedinspect.shared_models.task import (
    WEIGHT,
    Ask,
    Contribution,
    Export,
    Outcome,
    Phase,
    Reach,
    SharedModel,
    Step,
    Task,
)
from fedinspect.shared_models.tasks import register_task
from fedinspect.usecase import UseCase

PLANT_FILE = "plant.json"
REACH = 0.2
TENSORS = 500


class StandInUseCase(UseCase):
    task: Literal["stand-in"]
    size: int = 1000

    def _obstacle(self, earlier):
        return None if earlier.size == self.size else "its size differs"


def behaviour(local):
    """Read at each step, so that a test can change a plant while it runs."""
    defaults = {"target": 1.0, "seconds": 0, "weight": 1.0, "factor": 1.0}
    return defaults | json.loads((local.training.source / PLANT_FILE).read_text())


class Pull(Phase):
    def __init__(self, size):
        self.size = size

    def ask(self, step, facts):
        return Ask({WEIGHT: (1,)}, Reach([self.size], [REACH * 0.9 ** min(step.round, 30)]))

    def contribute(self, step, model, local):
        plant = behaviour(local)
        time.sleep(plant["seconds"])
        steps = local.memory.get("steps", np.zeros(1)) + 1
        # Depends on the seed and on what the plant remembers, as real training does.
        noise = np.random.default_rng([*local.seed, step.round, int(steps[0])]).normal(0, 0.02, TENSORS)
        farthest = np.float32(4 * self.ask(step, model.facts).reach.distances[0])
        tensors = zip(np.array_split(model.weights, TENSORS), noise + plant["target"], strict=True)
        delta = np.concatenate([(np.float32(goal) - tensor) * np.float32(REACH) for tensor, goal in tensors])
        delta.clip(-farthest, farthest, out=delta)
        delta *= np.float32(plant["factor"])
        return Contribution({WEIGHT: np.array([plant["weight"]])}, delta, {"steps": steps})

    def absorb(self, step, facts, sums):
        return Outcome(loss=1 / (step.round + 1))


class Measure(Phase):
    def ask(self, step, facts):
        return Ask({"error": (1,), "plants": (1,)})

    def contribute(self, step, model, local):
        plant = behaviour(local)
        error = np.abs(model.weights - plant.get("truth", plant["target"])).mean()
        return Contribution({"error": np.array([error]), "plants": np.ones(1)})

    def absorb(self, step, facts, sums):
        return Outcome(metrics=Metrics(score=1 / (1 + sums["error"][0] / sums["plants"][0])))


class StandInTask(Task):
    metric = "closeness"

    def __init__(self, usecase):
        self.usecase = usecase
        self.phases = {"train": Pull(usecase.size), "score": Measure()}

    def start(self, seed, sources=None):
        start = np.random.default_rng(seed).random(self.usecase.size, np.float32) / 10
        return SharedModel(start, {}), RANDOM

    def model_of(self, release, seed=0):
        return SharedModel(np.frombuffer(release.part("weights.safetensors"), np.float32), {})

    def plan(self):
        rounds = self.usecase.training.rounds
        return [*(Step("train", done) for done in range(rounds)), Step("score", rounds)]

    def export(self, model):
        return Export({"weights.safetensors": model.weights.tobytes()}, {}, len(model.weights))


class StandInInspector(Inspector):
    def evaluate(self, dataset):
        return Evaluation({"closeness": self.release.manifest.metrics.score}, {})


def read(usecase, source):
    if not (source / PLANT_FILE).exists():
        raise UserError(f"{source / PLANT_FILE} is missing.")
    images = [
        LabelledImage(
            source, (1, 1), digit * 64, digit * 64, np.empty(0, int), np.empty((0, 4)), np.empty(0, bool)
        )
        for digit in "f01"
    ]
    return Dataset(source, (), images)  # the first is trained on, and the others are held out


register_task("stand-in", StandInUseCase, StandInTask, StandInInspector, read)

if __name__ == "__main__":
    main()
