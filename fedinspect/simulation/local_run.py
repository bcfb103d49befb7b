"""Trains a simulated federation, with the round loop and plant code of a real one."""

import hashlib
import json
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from tqdm import tqdm

from fedinspect.datasets.labelled import Dataset
from fedinspect.errors import listing
from fedinspect.federation.flower.envelopes import client_app, empty_context
from fedinspect.federation.flower.local_grid import LocalGrid
from fedinspect.federation.messages import Failure, Instruction, Parcel, Reply
from fedinspect.files import remove_leftovers
from fedinspect.progress import progress_bar
from fedinspect.server.training.checkpoint import Checkpoint, Progress
from fedinspect.server.training.exchange import Oversight
from fedinspect.server.training.rounds import RoundLoop, aggregator_for
from fedinspect.shared_models.strategies import DivergedError
from fedinspect.shared_models.task import Sources, Step, Task
from fedinspect.simulation.conditions import Rota
from fedinspect.simulation.engines.in_process import Engine
from fedinspect.simulation.engines.plants import Answer, Fleet, is_masked
from fedinspect.simulation.machine import computing_with

CHECKPOINT = "checkpoint.safetensors"
_LOST = Parcel.of(Reply(status="failed", failure=Failure.OUT_OF_TURN))

Watcher = Callable[[Checkpoint], None]


class _Director(Oversight):
    """Plants fail only as the rota has it, so any other failure stops the run."""

    loop: RoundLoop

    def __init__(self, fleet: Fleet, rota: Rota | None, bar: "tqdm[Any]", watcher: Watcher | None) -> None:
        self._fleet, self._rota, self._bar, self._watcher = fleet, rota, bar, watcher
        self._plan = fleet.task.plan()
        self.nodes = {name: node for node, name in enumerate(fleet.data, start=2)}
        self._lost: set[str] = set()

    def plants(self, only: Collection[str] = ()) -> Mapping[str, int]:
        fleet, state = self._fleet, self.loop.state
        step = self._plan[state.progress.position]
        fleet.model = state.model
        fleet.trains = bool(fleet.task.phases[step.phase].ask(step, state.model.facts).reach)
        counted, self._lost = list(self.nodes), set()
        if fleet.trains and self._rota:
            attendance = self._rota.of(state.progress.rounds)
            counted, self._lost = attendance.counted, {*attendance.dropped, *attendance.late}
        self.quorum = len(counted)
        return {name: self.nodes[name] for name in (*counted, *self._lost)}

    def line_to(self, plant: str, answer: Answer) -> Answer:
        """A lost plant has shared its keys, so the others must take its masks out of the sum."""
        return lambda parcel: (
            _LOST if plant in self._lost and isinstance(parcel.request(), Instruction) else answer(parcel)
        )

    def given_up(self, step: Step, silent: Collection[str], seconds: float) -> Mapping[str, str]:
        return {}

    def step_failed(self, step: Step, failures: Mapping[str, str]) -> None:
        reasons = listing([f"{plant}: {why}" for plant, why in failures.items() if plant not in self._lost])
        raise DivergedError(
            f"Round {step.round + 1} failed. If training diverged, lower learning_rate.\n{reasons}"
        )

    def step_done(
        self, step: Step, progress: Progress, counted: Collection[str], failures: Mapping[str, str]
    ) -> None:
        if progress.scores:
            self._bar.set_postfix_str(
                f"{self._fleet.task.metric} {progress.scores[-1][2]:.3f}", refresh=False
            )
        self._bar.update(progress.rounds - self._bar.n)
        if self._watcher:
            self._watcher(self.loop.state)

    def step_skipped(self, step: Step, progress: Progress) -> None:
        raise AssertionError("a simulation never asks for a sum twice")


def train_locally(
    task: Task,
    plants: Mapping[str, Dataset],
    *,
    seed: int = 0,
    folder: Path,
    sources: Sources | None = None,
    title: str = "Training",
    watcher: Watcher | None = None,
    engine: Engine | None = None,
    rota: Rota | None = None,
) -> Checkpoint:
    """Run to the end, from the checkpoint in `folder` if there is one."""
    file, engine, usecase = folder / CHECKPOINT, engine or Engine(), task.usecase
    remove_leftovers(folder)
    with computing_with(engine.threads):
        state = (
            Checkpoint.load(file) if file.exists() else Checkpoint.at_start(seed, *task.start(seed, sources))
        )
        if state.progress.finished:
            return state
        fleet = Fleet(task, plants, folder, state.model)
        answers = engine.answers(fleet)
        aggregator = aggregator_for(masked=is_masked(usecase, len(plants)))
        usecase_hash = hashlib.sha256(json.dumps(usecase.document()).encode()).hexdigest()
        with progress_bar(title, usecase.training.rounds, "round", done=state.progress.rounds) as bar:
            director = _Director(fleet, rota, bar, watcher)
            director.loop = RoundLoop(task, usecase_hash, state, file, director, aggregator)
            apps = {
                node: client_app(director.line_to(name, answers[name]))
                for name, node in director.nodes.items()
            }
            grid = LocalGrid(apps, engine.at_once)
            director.loop.server_app()(grid, empty_context(grid.run.run_id, 0))
    return director.loop.state
