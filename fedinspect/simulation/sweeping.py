"""`sweep`: one simulation for each split, strategy and seed, summed up with spreads."""

import csv
import io
import statistics
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from fedinspect.errors import UserError
from fedinspect.files import require_outside, write_file
from fedinspect.pages import page_templates
from fedinspect.progress import log
from fedinspect.shared_models.strategies import TEXTBOOK, DivergedError, with_strategy
from fedinspect.shared_models.tasks import guarded
from fedinspect.simulation import workspace
from fedinspect.simulation.conditions import IDEAL, Conditions
from fedinspect.simulation.engines import EngineName, open_engine
from fedinspect.simulation.experiment import Experiment
from fedinspect.simulation.report import data_url
from fedinspect.simulation.results import Results
from fedinspect.simulation.setup import Material, Setup
from fedinspect.usecase import FEDAVG, UseCase

MAX_RUNS = 1000
BY_FOLDER = "by-folder"


class Cell(BaseModel):
    """One split and one strategy, over the seeds."""

    split: str
    strategy: str
    runs: list[Results] = Field(default_factory=list, exclude=True)
    scores: dict[int, float | None] = Field(default_factory=dict)
    """By seed."""
    failures: dict[int, str] = Field(default_factory=dict)
    mean: float | None = None
    sd: float | None = None
    """The sample standard deviation; None with one seed."""
    lowest: float | None = None
    highest: float | None = None
    seconds: float | None = None
    """The mean of a run, as is the next."""
    upload_bytes: int | None = None

    def add(self, results: Results) -> None:
        self.runs.append(results)
        self.scores[results.seed] = results.federated
        self.seconds = round(statistics.fmean(run.seconds for run in self.runs), 1)
        self.upload_bytes = round(statistics.fmean(run.upload_bytes for run in self.runs))
        if scores := [score for score in self.scores.values() if score is not None]:
            self.mean, self.lowest, self.highest = (
                round(statistics.fmean(scores), 6),
                min(scores),
                max(scores),
            )
            self.sd = round(statistics.stdev(scores), 6) if len(scores) > 1 else None


class Sweep(BaseModel):
    """The content of `sweep.json`."""

    format: Literal[1] = 1
    metric: str = "score"
    scored_on: Literal["test", "validation"]
    seeds: list[int]
    cells: list[Cell]
    folder: Path = Field(exclude=True)


def sweep(
    usecase: UseCase,
    data: Sequence[Path],
    *,
    seeds: Sequence[int] = (0, 1, 2),
    splits: Sequence[str] = (),
    strategies: Sequence[str] = (),
    plants: int | None = None,
    test: Path | None = None,
    textbook: bool = False,
    conditions: Conditions = IDEAL,
    engine: EngineName = "in-process",
    ray_address: str | None = None,
    threads: int | None = None,
    weights: Path | None = None,
    detector: Path | None = None,
    renames: Mapping[str, str] | None = None,
    out: Path | None = None,
) -> Sweep:
    """Called again, also with more seeds, splits or strategies, it keeps the runs that have ended.

    A run whose training fails is listed, and the others go on.
    """
    if not 1 <= len(seeds) * max(1, len(splits)) * max(1, len(strategies)) <= MAX_RUNS:
        raise UserError(f"A sweep has 1 to {MAX_RUNS} runs. Give fewer seeds, splits or strategies.")
    variants = (with_strategy(usecase, one, textbook=textbook) for one in [*strategies] or (None,))
    usecases = {_label(variant): variant for variant in variants}
    files = {"test": test, "renames": renames, "weights": weights, "detector": detector}
    setups = {
        (setup.split or BY_FOLDER, setup.seed): setup
        for seed, split in product(seeds, [*splits] or (None,))
        for setup in [
            Setup.of(data=data, plants=plants, split=split, seed=seed, conditions=conditions, **files)
        ]
    }
    cells = {
        (split, strategy): Cell(split=split, strategy=strategy)
        for (split, _), strategy in product(setups, usecases)
    }
    out = out or Path("runs", f"{usecase.id}-sweep")
    require_outside(out, guarded(usecase.task, [*data, *filter(None, [test])]))
    found = Sweep(
        scored_on="test" if test else "validation",
        seeds=list(dict.fromkeys(seeds)),
        cells=[*cells.values()],
        folder=out,
    )

    with open_engine(engine, ray_address, threads) as opened:
        material, due = Material.read(usecase, next(iter(setups.values()))), []
        for ((split, seed), setup), (strategy, variant) in product(setups.items(), usecases.items()):
            folder = out / split.replace(":", "-") / strategy.replace(":", "-") / f"seed-{seed}"
            experiment = Experiment(variant, setup, material)
            workspace.require_free(folder, experiment.id)
            if results := experiment.finished_in(folder):
                cells[split, strategy].add(results)
            else:
                due.append((cells[split, strategy], variant, setup, folder))
        total = len(setups) * len(usecases)
        for number, (cell, variant, setup, folder) in enumerate(due, start=total - len(due) + 1):
            log.info("Run %d of %d: %s, %s, seed %d.", number, total, cell.split, cell.strategy, setup.seed)
            try:
                cell.add(Experiment(variant, setup, material).run(opened, folder))
            except DivergedError as error:
                log.warning("%s", error)
                cell.failures[setup.seed] = str(error)
            if number < total:
                _write_tables(found)
    _write_tables(found)
    _write_report(usecase, found)
    return found


def _label(usecase: UseCase) -> str:
    strategy = usecase.training.strategy
    return (
        strategy
        if not usecase.training.textbook
        else TEXTBOOK
        if strategy == FEDAVG
        else f"{TEXTBOOK}+{strategy}"
    )


def _write_tables(found: Sweep) -> None:
    found.metric = next((run.metric for cell in found.cells for run in cell.runs), found.metric)
    write_file(found.folder / "sweep.json", found.model_dump_json(indent=2).encode() + b"\n")
    figures = ("mean", "sd", "lowest", "highest", "seconds", "upload_bytes")
    table = csv.writer(text := io.StringIO())
    table.writerow(["split", "strategy", "runs", *figures, *(f"seed_{seed}" for seed in found.seeds)])
    for cell in found.cells:
        values = [*(getattr(cell, figure) for figure in figures), *map(cell.scores.get, found.seeds)]
        table.writerow([cell.split, cell.strategy, len(cell.runs), *values])
    write_file(found.folder / "sweep.csv", text.getvalue().encode())


def _write_report(usecase: UseCase, found: Sweep) -> None:
    from fedinspect.simulation.sweep_plot import plot  # Matplotlib takes a second to load

    runs = {(cell.split, cell.strategy): cell.runs for cell in found.cells}
    picture = plot(runs, f"{found.metric} on {found.scored_on} data")
    write_file(found.folder / "sweep.png", picture)
    template = page_templates("fedinspect.simulation").get_template("sweep.html")
    page = template.render(usecase=usecase, sweep=found, plot=data_url(picture, "png"))
    write_file(found.folder / "sweep.html", page.encode())
