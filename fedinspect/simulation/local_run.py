"""Trains a federation inside this process, with the round loop and plant code of a real one."""

import hashlib
import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from fedinspect.client.masker import Masker
from fedinspect.client.participant import Participant
from fedinspect.client.records import Records
from fedinspect.datasets.labelled import Dataset
from fedinspect.errors import UserError, listing
from fedinspect.federation.flower.envelopes import client_app, empty_context
from fedinspect.federation.flower.local_grid import LocalGrid
from fedinspect.federation.signing import PlantKey
from fedinspect.files import remove_leftovers
from fedinspect.progress import progress_bar
from fedinspect.server.checkpoint import Checkpoint, Progress
from fedinspect.server.exchange import Oversight
from fedinspect.server.rounds import RoundLoop, aggregator_for
from fedinspect.shared_models.task import Sources, Step, Task
from fedinspect.usecase import UseCase

CHECKPOINT = "checkpoint.safetensors"

Watcher = Callable[[Checkpoint], None]


@dataclass
class _EveryPlant(Oversight):
    """In a simulation nothing fails by chance, so any failure stops it."""

    nodes: Mapping[str, int]
    bar: "tqdm[Any]"
    metric: str
    after_step: Callable[[], None]

    def __post_init__(self) -> None:
        self.quorum = len(self.nodes)

    def plants(self, only: Collection[str] = ()) -> Mapping[str, int]:
        return self.nodes

    def given_up(self, step: Step, silent: Collection[str], seconds: float) -> Mapping[str, str]:
        return {}

    def step_failed(self, step: Step, failures: Mapping[str, str]) -> None:
        reasons = listing([f"{plant}: {reason}" for plant, reason in failures.items()])
        raise UserError(
            f"Round {step.round + 1} failed. If training diverged, lower learning_rate.\n{reasons}"
        )

    def step_done(
        self, step: Step, progress: Progress, counted: Collection[str], failures: Mapping[str, str]
    ) -> None:
        if progress.scores:
            self.bar.set_postfix_str(f"{self.metric} {progress.scores[-1][2]:.3f}", refresh=False)
        self.bar.update(progress.rounds - self.bar.n)
        self.after_step()

    def step_skipped(self, step: Step, progress: Progress) -> None:
        raise AssertionError("a simulation's set of plants never changes")


def is_masked(usecase: UseCase, plants: int) -> bool:
    """One plant's sum is its update. Two consent, since whoever simulates them holds the data of both."""
    return usecase.masking and plants > 1


def local_participants(task: Task, plants: Mapping[str, Dataset], folder: Path) -> dict[str, Participant]:
    masked = is_masked(task.usecase, len(plants))

    def participant(name: str, place: int) -> Participant:
        records = Records()
        masker = (
            Masker(name, PlantKey(), 1, records) if masked else None
        )  # one owner hides nothing from itself
        return Participant(name, task, plants[name], folder / str(place), masker, records)

    return {name: participant(name, place) for place, name in enumerate(plants, start=2)}


def train_locally(
    task: Task,
    plants: Mapping[str, Dataset],
    *,
    seed: int = 0,
    folder: Path,
    sources: Sources | None = None,
    title: str = "Training",
    watcher: Watcher | None = None,
) -> Checkpoint:
    """Run to the end, from the checkpoint in `folder` if there is one."""
    file = folder / CHECKPOINT
    remove_leftovers(folder)
    state = Checkpoint.load(file) if file.exists() else Checkpoint.at_start(seed, *task.start(seed, sources))
    nodes = {name: node for node, name in enumerate(plants, start=2)}
    participants = local_participants(task, plants, folder)
    grid = LocalGrid({node: client_app(participants[name].answer) for name, node in nodes.items()})
    aggregator = aggregator_for(masked=is_masked(task.usecase, len(plants)))
    usecase_hash = hashlib.sha256(json.dumps(task.usecase.document()).encode()).hexdigest()
    with progress_bar(title, task.usecase.training.rounds, "round", done=state.progress.rounds) as bar:
        oversight = _EveryPlant(nodes, bar, task.metric, lambda: watcher(loop.state) if watcher else None)
        loop: RoundLoop = RoundLoop(task, usecase_hash, state, file, oversight, aggregator)
        loop.server_app()(grid, empty_context(grid.run.run_id, 0))
    return loop.state
