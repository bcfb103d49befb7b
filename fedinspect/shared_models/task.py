"""What a kind of model must provide to be trained together.

A task is a sequence of steps, each belonging to a phase. In a step every plant returns named
arrays, the coordinator adds them, and the phase turns the sum into the next shared model.
Packing, quantising, quorum and resume see only these types.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fedinspect.datasets.labelled import Dataset
from fedinspect.shared_models.release import Metrics, Origin, Release
from fedinspect.usecase import UseCase

Vector = NDArray[np.float32]
Arrays = dict[str, NDArray[Any]]

WEIGHT = "weight"
"""The statistic that says how much a plant's delta counts, from 0 to 1."""


@dataclass(frozen=True)
class SharedModel:
    weights: Vector
    """Every weight in one vector, those that training moves first."""
    facts: Arrays
    """Small results of earlier steps, such as the image size. Plants get them exactly."""
    attachments: Arrays = field(default_factory=dict)
    """Large things that never change in a run. They travel only with a full copy."""


@dataclass(frozen=True)
class Sources:
    """Files that whoever starts a run may bring. A use case can name none."""

    weights: Path | None = None
    detector: Path | None = None
    """The release that finds the regions to inspect."""


@dataclass(frozen=True)
class Step:
    phase: str
    round: int = 0
    """How many rounds of training came before it."""


@dataclass(frozen=True)
class Reach:
    """How far one round can move a weight, for each stretch of the vector. Every party works it out alike."""

    sizes: Sequence[int]
    distances: Sequence[float]


@dataclass(frozen=True)
class Ask:
    """The public form of the replies to a step."""

    statistics: Mapping[str, tuple[int, ...]]
    reach: Reach | None = None
    """Set when plants also send a change of the weights."""


@dataclass(frozen=True)
class Local:
    """What a plant brings to a step. None of it leaves."""

    training: Dataset
    validation: Dataset
    seed: tuple[int, ...]
    """From the run's seed and the plant's name."""
    memory: Arrays = field(default_factory=dict)
    """What its last counted contribution asked it to keep."""


@dataclass(frozen=True)
class Contribution:
    statistics: Arrays
    delta: Vector | None = None
    """The change of the weights, not yet multiplied by the `WEIGHT` statistic."""
    memory: Arrays = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    facts: Arrays = field(default_factory=dict)
    """Facts to add or replace."""
    loss: float | None = None
    metrics: Metrics | None = None
    finished: bool = False


class Phase(ABC):
    proximal: ClassVar[bool] = False
    """Whether its training adds FedProx's term where the use case asks for that."""

    @abstractmethod
    def ask(self, step: Step, facts: Arrays) -> Ask: ...

    @abstractmethod
    def contribute(self, step: Step, model: SharedModel, local: Local) -> Contribution:
        """Do a plant's share of the step."""

    @abstractmethod
    def absorb(self, step: Step, facts: Arrays, sums: Arrays) -> Outcome:
        """Turn the summed statistics into the step's result, at the coordinator."""


@dataclass(frozen=True)
class Scoring:
    """A model on some of one plant's held-out data."""

    facts: Arrays
    counts: Arrays
    """The statistics of the plan's last step. Those of two parts of the data add up to the whole's."""


@dataclass(frozen=True)
class Figure:
    """One measure of a candidate and of the current release on the same data. Higher is better."""

    name: str
    candidate: float
    current: float
    tolerance: float
    """How far below the current release a sound candidate may be."""


@dataclass(frozen=True)
class Export:
    """The task's share of a release."""

    parts: Mapping[str, bytes]
    inference: Mapping[str, Any]
    """What the task's inspector needs besides the parts."""
    parameters: int


class Task(ABC):
    metric: ClassVar[str]
    """The name of the headline score, from 0 to 1."""
    tolerance: ClassVar[float] = 0.04
    """How far a sound candidate's headline score may be below the current release's."""

    usecase: UseCase
    phases: Mapping[str, Phase]

    @abstractmethod
    def __init__(self, usecase: UseCase) -> None: ...

    @abstractmethod
    def start(self, seed: int, sources: Sources | None = None) -> tuple[SharedModel, Origin]:
        """Return a new model, from the starter's own checkpoint if there is one."""

    @abstractmethod
    def model_of(self, release: Release, seed: int = 0) -> SharedModel:
        """Return a release's model, to score it or train on. The use case may have grown since."""

    @abstractmethod
    def plan(self) -> Sequence[Step]:
        """Return the steps of a run. The last one scores the model."""

    def compare(self, candidate: Scoring, current: Scoring) -> Sequence[Figure]:
        """Return what a plant votes by, leaving out what its data cannot tell.

        The figure named `metric` is the headline score. A task with a threshold adds figures at each
        model's own, since a plant with wrong data can shift a threshold and leave the ranking intact.
        """
        step = self.plan()[-1]
        outcomes = (
            self.phases[step.phase].absorb(step, one.facts, one.counts) for one in (candidate, current)
        )
        new, old = (outcome.metrics.score if outcome.metrics else None for outcome in outcomes)
        return [] if new is None or old is None else [Figure(self.metric, new, old, self.tolerance)]

    @abstractmethod
    def export(self, model: SharedModel) -> Export:
        """Return the files of a release, or refuse if they disagree with the model."""
