"""`simulate` and `demo`."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedinspect.cli.options import ClassMap, Detector, Seed, UseCaseFile, Weights, renames
from fedinspect.cli.output import say, say_table
from fedinspect.errors import UserError

if TYPE_CHECKING:
    from fedinspect.simulation.results import Results


def simulate(
    usecase: UseCaseFile,
    data: Annotated[list[Path], typer.Argument(help="One folder or table a plant, or one to split.")],
    plants: Annotated[
        int | None, typer.Option(min=1, help="Split the one folder over this many plants.")
    ] = None,
    split: Annotated[str | None, typer.Option(help="iid, dirichlet:A, classes:K or quantity:A.")] = None,
    test: Annotated[
        Path | None, typer.Option(help="Labelled data to score on, which no plant trains on.")
    ] = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Also train each plant alone, and all pooled.")
    ] = False,
    seed: Seed = 0,
    weights: Weights = None,
    detector: Detector = None,
    map: ClassMap = None,
    out: Annotated[Path | None, typer.Option(help="The output folder. [default: a new one in runs/]")] = None,
) -> None:
    """Train a federation on this machine. Run it again to resume."""
    from fedinspect.shared_models.tasks import load_usecase
    from fedinspect.simulation import experiment

    results = experiment.simulate(
        load_usecase(usecase),
        data,
        plants=plants,
        split=split,
        test=test,
        compare=compare,
        seed=seed,
        weights=weights,
        detector=detector,
        renames=renames(map),
        out=out,
    )
    _say_results(results)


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
    say(f"\nRelease: {results.folder / 'release'}\nReport:  {results.folder / 'report.html'}")
