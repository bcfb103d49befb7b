"""Starting and ending runs. The database is all that the commands and the coordinator share."""

import json
import math
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedinspect.errors import UserError
from fedinspect.progress import log
from fedinspect.server import registry, usecases
from fedinspect.server.home import CoordinatorHome
from fedinspect.server.presence import members
from fedinspect.server.training.checkpoint import Checkpoint
from fedinspect.shared_models.task import Sources, Task
from fedinspect.shared_models.tasks import make_task

DEADLINE_SECONDS = 3600.0


@dataclass(frozen=True)
class Run:
    id: int
    usecase: str
    quorum: int
    deadline: float
    parent: str | None
    without: Collection[str] = ()
    """Plants that neither train nor vote in it."""


def active(home: CoordinatorHome) -> list[Run]:
    query = "SELECT id, usecase, quorum, deadline, parent, excluded FROM runs WHERE state = 'running'"
    return [Run(without=json.loads(row.pop("excluded")), **row) for row in home.database.rows(query)]


def is_active(home: CoordinatorHome, run: int) -> bool:
    return home.database.row("SELECT 1 FROM runs WHERE id = ? AND state = 'running'", run) is not None


def train(
    home: CoordinatorHome,
    name: str,
    *,
    fresh: bool = False,
    seed: int | None = None,
    weights: Path | None = None,
    detector: Path | None = None,
    quorum: int | None = None,
    deadline: float | None = None,
    without: Collection[str] = (),
) -> Run:
    """Queue a run, which continues from the current release unless `fresh` or given `weights`.

    The seed is by default the number of the use case's earlier runs, since plants repeat a seed's
    rounds only for the same set of plants.
    """
    usecase, usecase_hash = usecases.stored(home, name)
    _require_idle(home, name)
    plants = members(home, name, usecase_hash)
    if seed is None:
        seed = home.database.run("SELECT count(*) FROM runs WHERE usecase = ?", name).fetchone()[0]
    task, without = make_task(usecase), _known_plants(home, without)
    parent = None if fresh or weights else registry.current(home, name)
    if parent:
        state = Checkpoint.at_start(seed, task.model_of(parent, seed), parent.manifest.origin)
        _provide_start(home, task, seed, Sources(detector=detector))
    else:
        state = Checkpoint.at_start(seed, *task.start(seed, Sources(weights, detector)))
        state.save(home.start_file(name))
    deadline = deadline or DEADLINE_SECONDS
    quorum = quorum or _usual_quorum([member.minimum for member in plants if member.name not in without])

    with home.database.transaction():
        _require_idle(home, name)
        if usecases.stored(home, name)[1] != usecase_hash:
            raise UserError(f"'{name}' was changed just now. Try again.")
        settings = (name, time.time(), usecase.training.rounds, quorum, deadline, parent and parent.name)
        number = home.database.run(
            """INSERT INTO runs
               (usecase, started, rounds, quorum, deadline, parent, progress, excluded, state)
               VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'running')""",
            *settings,
            state.progress.model_dump_json(),
            json.dumps(without),
        ).lastrowid
        assert number
        home.drop_checkpoints(name)
        state.save(home.checkpoint_file(number))
        run = Run(number, name, quorum, deadline, parent.name if parent else None, without)
        home.audit.record(
            "run started",
            run=number,
            usecase=name,
            seed=seed,
            quorum=quorum,
            parent=run.parent,
            without=without,
        )
    return run


def _known_plants(home: CoordinatorHome, names: Collection[str]) -> list[str]:
    for name in names:
        if not home.database.row("SELECT 1 FROM plants WHERE name = ?", name):
            raise UserError(f"There is no plant called '{name}'. 'fedinspect server status' lists them.")
    return sorted(set(names))


def _usual_quorum(minimums: Collection[int]) -> int:
    """Two thirds, at least two, and the plants' lowest minimum if there are that many."""
    return max(2, math.ceil(2 / 3 * len(minimums)), min([len(minimums), *minimums]))


def _require_idle(home: CoordinatorHome, name: str) -> None:
    if any(run.usecase == name for run in active(home)):
        raise UserError(
            f"'{name}' is being trained already. See 'fedinspect server status', or cancel the run."
        )


def _provide_start(home: CoordinatorHome, task: Task, seed: int, sources: Sources) -> None:
    if not (file := home.start_file(task.usecase.id)).exists():
        try:
            Checkpoint.at_start(seed, *task.start(seed, sources)).save(file)
        except UserError as error:
            log.warning("Plants will not be able to run 'client compare'. %s", error)


def end(home: CoordinatorHome, run: int, state: str, note: str) -> bool:
    """Return False if the run had ended already."""
    with home.database.transaction():
        changed = home.database.run(
            """UPDATE runs SET state = ?, note = ?, ended = ?, waiting_for = '[]'
               WHERE id = ? AND state = 'running'""",
            state, note, time.time(), run,
        ).rowcount  # fmt: skip
        if changed:
            home.audit.record("run ended", run=run, state=state, note=note)
    return bool(changed)


def cancel(home: CoordinatorHome, name: str) -> None:
    if not any(
        end(home, run.id, "cancelled", "The operator cancelled it.")
        for run in active(home)
        if run.usecase == name
    ):
        raise UserError(f"'{name}' is not being trained.")


def _resumable(home: CoordinatorHome, name: str) -> dict[str, Any] | None:
    """Return the use case's last run, if it stopped short and its checkpoint is still there."""
    last = home.database.row("SELECT * FROM runs WHERE usecase = ? ORDER BY id DESC LIMIT 1", name)
    stopped = last and last["state"] in ("failed", "cancelled") and home.checkpoint_file(last["id"]).exists()
    return last if stopped else None


def has_failed(home: CoordinatorHome, name: str) -> bool:
    """Tell whether the use case's last run failed, and left rounds that a new one would lose."""
    last = _resumable(home, name)
    return last is not None and last["state"] == "failed"


def resume(
    home: CoordinatorHome,
    name: str,
    *,
    quorum: int | None = None,
    deadline: float | None = None,
    without: Collection[str] = (),
) -> Run:
    """Take up the use case's last run at its checkpoint, if it failed or was cancelled."""
    with home.database.transaction():
        if not (last := _resumable(home, name)):
            raise UserError(f"'{name}' has no failed or cancelled run to resume.")
        without = _known_plants(home, [*json.loads(last["excluded"]), *without])
        home.database.run(
            """UPDATE runs SET state = 'running', note = '', ended = NULL, quorum = coalesce(?, quorum),
               deadline = coalesce(?, deadline), excluded = ? WHERE id = ?""",
            quorum, deadline, json.dumps(without), last["id"],
        )  # fmt: skip
        home.audit.record("run resumed", run=last["id"], usecase=name, without=without)
        return next(run for run in active(home) if run.id == last["id"])
