"""`simulate`, `sweep`, `repeat` and `demo`."""

import os
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fedinspect.cli.options import ClassMap, Detector, Json, Seed, UseCaseFile, Weights, renames
from fedinspect.cli.output import say, say_json, say_table
from fedinspect.errors import UserError

if TYPE_CHECKING:
    from fedinspect.simulation.conditions import Conditions
    from fedinspect.simulation.results import Results

_SPLITS = "iid, dirichlet:A, classes:K or quantity:A"
_STRATEGIES = "fedavg, fedprox[:MU], fedadam[:RATE], textbook, or a plugin's"

PlantData = Annotated[list[Path], typer.Argument(help="One folder or table a plant, or one to split.")]
Plants = Annotated[int | None, typer.Option(min=1, help="Split the one folder over this many plants.")]
Test = Annotated[Path | None, typer.Option(help="Labelled data to score on, which no plant trains on.")]
Textbook = Annotated[bool, typer.Option("--textbook", help="No quantising, freezing or class weights.")]
Participation = Annotated[float, typer.Option(help="The share of the plants that is chosen for a round.")]
Dropout = Annotated[float, typer.Option(help="The chance that a chosen plant is lost during a round.")]
Slow = Annotated[float, typer.Option(help="The share of the plants that is slow.")]
Slowdown = Annotated[float | None, typer.Option(help="How many times as long those take. [default: 4]")]
Deadline = Annotated[
    float | None, typer.Option(help="Leave out updates that take longer than this many usual rounds.")
]
Engine = Annotated[
    Literal["in-process", "ray"], typer.Option(case_sensitive=False, help="Where plants work.")
]
RayAddress = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="An existing Ray cluster. [default: start one here]")
]
Threads = Annotated[
    int | None, typer.Option(min=1, help="What one plant computes with. [default: all cores]")
]
Plugins = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FILE",
        show_envvar=False,
        help="Run this Python file, which registers a task or strategy. Repeatable.",
    ),
]
Out = Annotated[Path | None, typer.Option(help="The output folder. [default: one in runs/]")]


def load_plugins(files: list[Path] | None) -> None:
    """Commands that this one starts, such as the agent's inspection service, get them too."""
    if files:
        from fedinspect.shared_models.plugins import LOADED, load_plugin

        for file in files:
            load_plugin(file)
        os.environ["FEDINSPECT_PLUGIN"] = os.pathsep.join(map(str, LOADED))


def _conditions(**given: float | None) -> "Conditions":
    from pydantic import ValidationError

    from fedinspect.simulation.conditions import Conditions
    from fedinspect.usecase import explain

    try:
        return Conditions.model_validate(given)
    except ValidationError as error:
        raise explain(error, "The command") from error


def simulate(
    usecase: UseCaseFile,
    data: PlantData,
    plants: Plants = None,
    split: Annotated[str | None, typer.Option(help=f"{_SPLITS}.")] = None,
    test: Test = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Also train each plant alone, and all pooled.")
    ] = False,
    seed: Seed = 0,
    strategy: Annotated[str | None, typer.Option(help=f"{_STRATEGIES}. [default: the use case's]")] = None,
    textbook: Textbook = False,
    participation: Participation = 1,
    dropout: Dropout = 0,
    slow: Slow = 0,
    slowdown: Slowdown = None,
    deadline: Deadline = None,
    engine: Engine = "in-process",
    ray_address: RayAddress = None,
    threads: Threads = None,
    plugin: Plugins = None,
    weights: Weights = None,
    detector: Detector = None,
    map: ClassMap = None,
    out: Out = None,
) -> None:
    """Train a simulated federation. Run it again to resume."""
    from fedinspect.shared_models.tasks import load_usecase
    from fedinspect.simulation import experiment

    load_plugins(plugin)
    results = experiment.simulate(
        load_usecase(usecase),
        data,
        plants=plants,
        split=split,
        test=test,
        compare=compare,
        seed=seed,
        strategy=strategy,
        textbook=textbook,
        conditions=_conditions(
            participation=participation, dropout=dropout, slow=slow, slowdown=slowdown, deadline=deadline
        ),
        engine=engine,
        ray_address=ray_address,
        threads=threads,
        weights=weights,
        detector=detector,
        renames=renames(map),
        out=out,
    )
    _say_results(results)


def _names(lists: list[str] | None) -> list[str]:
    """A comma before a digit is a decimal one."""
    return [name for text in lists or () for name in re.split(r",(?![0-9])", text) if name.strip()]


def _seeds(lists: list[str]) -> list[int]:
    from fedinspect.simulation.sweeping import MAX_RUNS

    seeds: list[int] = []
    for part in ",".join(lists).replace(",", " ").split():
        if not (span := re.fullmatch(r"([0-9]{1,10})(?:-([0-9]{1,10}))?", part)):
            raise UserError(f"--seeds takes whole numbers and ranges, such as 0,1,2 or 0-4; not '{part}'.")
        first, last = sorted((int(span[1]), int(span[2] or span[1])))
        seeds += range(first, last + 1)[: MAX_RUNS + 1]
    return seeds


def sweep(
    usecase: UseCaseFile,
    data: PlantData,
    seeds: Annotated[list[str] | None, typer.Option(help="Such as 0,1,7 or 0-4. [default: 0-2]")] = None,
    splits: Annotated[list[str] | None, typer.Option(help=f"With commas between: {_SPLITS}.")] = None,
    strategies: Annotated[list[str] | None, typer.Option(help=f"With commas between: {_STRATEGIES}.")] = None,
    plants: Plants = None,
    test: Test = None,
    textbook: Textbook = False,
    participation: Participation = 1,
    dropout: Dropout = 0,
    slow: Slow = 0,
    slowdown: Slowdown = None,
    deadline: Deadline = None,
    engine: Engine = "in-process",
    ray_address: RayAddress = None,
    threads: Threads = None,
    plugin: Plugins = None,
    weights: Weights = None,
    detector: Detector = None,
    map: ClassMap = None,
    out: Out = None,
    json: Json = False,
) -> None:
    """Simulate each seed, split and strategy, and compare them. Run it again to resume."""
    from fedinspect.shared_models.tasks import load_usecase
    from fedinspect.simulation import sweeping

    load_plugins(plugin)
    found = sweeping.sweep(
        load_usecase(usecase),
        data,
        seeds=_seeds(seeds or ["0-2"]),
        splits=_names(splits),
        strategies=_names(strategies),
        plants=plants,
        test=test,
        textbook=textbook,
        conditions=_conditions(
            participation=participation, dropout=dropout, slow=slow, slowdown=slowdown, deadline=deadline
        ),
        engine=engine,
        ray_address=ray_address,
        threads=threads,
        weights=weights,
        detector=detector,
        renames=renames(map),
        out=out,
    )
    if json:
        say_json(found.model_dump(mode="json"))
    else:
        say_table(
            ("split", "strategy", "runs", f"mean {found.metric}", "sd", "lowest", "highest"),
            ((c.split, c.strategy, len(c.runs), c.mean, c.sd, c.lowest, c.highest) for c in found.cells),
        )
        say(f"\nTable:  {found.folder / 'sweep.csv'}\nPlot:   {found.folder / 'sweep.png'}")
        say(f"Report: {found.folder / 'sweep.html'}")
    if failed := sum(len(cell.failures) for cell in found.cells):
        raise UserError(f"{failed} run(s) failed, and are not in the figures. The report has the reasons.")


def repeat(
    run: Annotated[Path, typer.Argument(help="The output folder of a simulation.")],
    data: Annotated[list[Path] | None, typer.Option(help="Where the data is now. Repeatable.")] = None,
    test: Annotated[Path | None, typer.Option(help="Where the test data is now.")] = None,
    weights: Weights = None,
    detector: Detector = None,
    engine: Engine = "in-process",
    ray_address: RayAddress = None,
    threads: Annotated[int | None, typer.Option(min=1, help="[default: as in the first run]")] = None,
    plugin: Plugins = None,
    out: Annotated[Path | None, typer.Option(help="The output folder. [default: RUN-repeat-1]")] = None,
) -> None:
    """Train a simulation again from its record. Fails, and says what differs, if the result does."""
    from fedinspect.errors import listing
    from fedinspect.simulation import repeating

    load_plugins(plugin)
    again = repeating.repeat(
        run,
        data=data or (),
        test=test,
        weights=weights,
        detector=detector,
        engine=engine,
        ray_address=ray_address,
        threads=threads,
        out=out,
    )
    runs = ((run, again.earlier), (again.results.folder, again.results))
    say_table(
        ("run", again.results.metric, "model"),
        ((folder, one.federated, (one.model_sha256 or "")[:16]) for folder, one in runs),
    )
    if again.same:
        say("\nThe result is the same, to the bit.")
        return
    causes = again.differences or [
        "nothing that is recorded; a GPU or a plugin may not compute alike each time"
    ]
    say(f"\nThe result is not the same. What differs:\n{listing(causes)}")
    raise typer.Exit(1)


def demo(
    task: Annotated[
        str, typer.Argument(help="detection, anomaly, seam, process or conformity.")
    ] = "detection",
    out: Annotated[Path | None, typer.Option(help="The output folder. [default: runs/demo]")] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Run a coordinator and agents as real processes.")
    ] = False,
) -> None:
    """Train on generated data. Only 'conformity' downloads anything: pretrained weights."""
    from fedinspect.simulation import demos, live_demo

    if task == "conformity":
        if live:
            raise UserError(
                "The conformity demo has no --live. It ends with the command that serves its pages."
            )
        _demo_conformity(out or demos.default_folder(task))
        return
    if live:
        with suppress(KeyboardInterrupt):
            live_demo.live_demo(task, out or demos.default_folder(task), say)
        return
    _say_results(demos.demo(task, out))
    say("All data of this demo is generated.")


def _demo_conformity(out: Path) -> None:
    from fedinspect.simulation.conformity_demo import demo_conformity

    stages = demo_conformity(out)
    say_table(
        ("stage", "F1 of parts", "F1 of variants"), ((one.name, one.parts, one.variants) for one in stages)
    )
    say(f"\nAll data of this demo is generated.\nReport: {out / 'report.html'}")
    serve = shlex.join(["fedinspect", "serve", str(out / "stations.yaml"), "--home", str(out / "home")])
    say(f"To inspect its vans, run this and open /units:\n  {serve}")


def _say_results(results: "Results") -> None:
    rows = [("federated", results.federated)]
    if results.alone:
        rows += [
            ("pooled", results.pooled),
            *((f"{name} alone", score) for name, score in results.alone.items()),
        ]
    say_table(("model", f"{results.metric} on {results.scored_on} data"), rows)
    if results.attendance:
        counted, dropped, late = (
            sum(len(getattr(one, fate)) for one in results.attendance)
            for fate in ("counted", "dropped", "late")
        )
        say(f"\nUpdates: {counted} counted, {dropped} dropped out, {late} late.")
    say(f"\nModel:   {results.model_sha256[:16]}")
    say(f"Release: {results.folder / 'release'}\nReport:  {results.folder / 'report.html'}")
