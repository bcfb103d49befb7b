"""How long and how fast plants train: pure functions of the use case and the summed census."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fedinspect.errors import UserError
from fedinspect.shared_models.task import Arrays, Step
from fedinspect.usecase import Training

DEFAULT_PASSES = 40
STEP_LIMITS = (600, 20_000)
"""A plant's optimiser steps in a run, unless `passes` is stated: small data needs more passes."""
WARM_UP = 0.08
FINAL_RATE = 0.02
SCORES_A_RUN = 10

_BUCKETS_AN_OCTAVE = 4
SIZE_CENSUS = {"examples": (1,), "plants_by_size": (24 * _BUCKETS_AN_OCTAVE,)}


def count_examples(examples: int) -> Arrays:
    """Return a plant's entry in the census."""
    by_size = np.zeros(SIZE_CENSUS["plants_by_size"])
    if examples:
        by_size[min(math.ceil(math.log2(examples) * _BUCKETS_AN_OCTAVE), len(by_size) - 1)] = 1
    return {"examples": np.array([examples]), "plants_by_size": by_size}


def settle_schedule(training: Training, sums: Arrays, usual_batch: int) -> Arrays:
    """Return the facts that `Schedule.of` reads."""
    plants = sums["plants_by_size"].sum()
    if plants < 1:
        raise UserError("No plant has images left to train on after some were held out. Add images.")
    batch = training.batch_size or usual_batch
    steps = (training.passes or DEFAULT_PASSES) * sums["examples"][0] / plants / batch
    if training.passes is None:
        steps = np.clip(steps, *STEP_LIMITS)
    largest = 2 ** (np.flatnonzero(sums["plants_by_size"])[-1] / _BUCKETS_AN_OCTAVE)
    return {"schedule": np.array([max(1, round(steps / training.rounds)), batch, math.ceil(largest)])}


@dataclass(frozen=True)
class Schedule:
    rounds: int
    steps: int
    """Optimiser steps a round, the same at every plant."""
    batch: int
    largest_plant: int
    peak_rate: float
    textbook: bool = False

    @classmethod
    def of(cls, training: Training, facts: Arrays) -> Self:
        steps, batch, largest = map(int, facts["schedule"])
        return cls(training.rounds, steps, batch, largest, training.learning_rate, training.textbook)

    def rates(self, round_: int) -> list[float]:
        """Return the learning rate of each step: one warm-up and one cosine over the whole run."""
        total = self.rounds * self.steps

        def rate(step: int) -> float:
            cosine = (1 + math.cos(math.pi * step / total)) / 2
            return min(1, (step + 1) / (WARM_UP * total)) * (FINAL_RATE + (1 - FINAL_RATE) * cosine)

        return [self.peak_rate * rate(round_ * self.steps + step) for step in range(self.steps)]

    def weight(self, examples: int) -> float:
        """Return how much a plant counts: by its examples, scaled so that no delta outgrows the range."""
        return min(1, examples / self.largest_plant)


def training_plan(training: Training) -> list[Step]:
    """Return a census, then the rounds with scoring between; more often when there is a target."""
    every = 1 if training.target else math.ceil(training.rounds / SCORES_A_RUN)
    steps = [Step("census")]
    for done in range(1, training.rounds + 1):
        steps.append(Step("train", done - 1))
        if done % every == 0 or done == training.rounds:
            steps.append(Step("score", done))
    return steps


def example_order(examples: int, schedule: Schedule, round_: int, seed: tuple[int, ...]) -> np.ndarray:
    """Return the round's batches of indices, from shuffled passes that run on across rounds."""
    count = schedule.steps * schedule.batch
    first, offset = divmod(round_ * count, examples)
    passes = range(first, first + math.ceil((offset + count) / examples))
    order = np.concatenate([np.random.default_rng([*seed, 0, n]).permutation(examples) for n in passes])
    return order[offset : offset + count].reshape(schedule.steps, schedule.batch)
