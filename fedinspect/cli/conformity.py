"""`synth`, and the `conformity` commands."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fedinspect.cli.options import DEFAULT_HOME, Home, Json, Seed, command_group
from fedinspect.cli.output import say, say_json, say_table

group = command_group("Check units against their parts lists, and read the inspectors' reports.")
Search = Annotated[str, typer.Option(help="Words from the unit, the inspector, a fault or a note.")]


def add_to(app: typer.Typer) -> None:
    app.command()(synth)
    app.add_typer(group, name="conformity")


def synth(
    variants: Annotated[Path, typer.Argument(help="A table of part, variant, mesh and perhaps colour.")],
    out: Annotated[Path, typer.Option(help="A new folder.")] = Path("rendered"),
    count: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many scenes.")] = 2000,
    size: Annotated[tuple[int, int], typer.Option(metavar="WIDTH HEIGHT", help="In pixels.")] = (640, 360),
    elevation: Annotated[
        tuple[float, float], typer.Option(metavar="FROM TO", help="Degrees by which the camera looks down.")
    ] = (5, 35),
    up: Annotated[
        Literal["y", "z"] | None, typer.Option(help="The meshes' upward axis. [default: z in STL, else y]")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Render labelled scenes and a gallery from glTF, OBJ or STL meshes."""
    from fedinspect.datasets.scenes import synth as rendering

    rendered = rendering.synth(variants, out, count=count, size=size, elevations=elevation, up=up, seed=seed)
    say_table(("class", "boxes"), rendered.boxes.items())
    say(f"\nScenes, gallery and use case: {out}\nPreview: {out / 'preview.jpg'}")


@group.command()
def translate(
    rendered: Annotated[Path, typer.Argument(help="The folder that 'synth' wrote.")],
    pictures: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="The plant's own pictures.")],
    out: Annotated[Path, typer.Option(help="The output folder.")] = Path("translated"),
    steps: Annotated[int, typer.Option(min=1, help="How long the translator trains.")] = 2000,
    seed: Seed = 0,
) -> None:
    """Give rendered scenes and their gallery the plant's look. Run it again to resume."""
    from fedinspect.shared_models.translation import folders

    folders.translate(rendered, pictures, out, steps=steps, seed=seed)
    say(f"Scenes and gallery: {out}\nPreview: {out / 'preview.jpg'}")


@group.command()
def check(
    stations: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The stations file.")],
    views: Annotated[list[Path], typer.Argument(exists=True, help="One unit's pictures, or their folder.")],
    unit: Annotated[str, typer.Option(help="Its barcode. [default: read from the pictures]")] = "",
    station: Annotated[str | None, typer.Option(help="Needed if several could be meant.")] = None,
    json: Json = False,
    home: Home = DEFAULT_HOME,
) -> None:
    """Check one unit, with no service. Nothing is stored."""
    from fedinspect.client.line.conformity.offline import open_checker, read_views
    from fedinspect.client.line.home import LineHome

    checker = open_checker(stations, station, LineHome.open(home) if LineHome.exists(home) else None)
    result = checker.check(read_views(views), unit)
    if json:
        say_json(result.document())
        return
    rows = ((one.part, one.state, one.listed, one.found, one.reason) for one in result.parts)
    say_table(("part", "state", "listed", "found", "reason"), rows)
    say(f"\n{result.unit}: {result.verdict}{result.reason and ', '}{result.reason}")


@group.command()
def reports(
    search: Search = "",
    out: Annotated[Path | None, typer.Option(help="Write them all to a new .csv or .jsonl file.")] = None,
    json: Json = False,
    home: Home = DEFAULT_HOME,
) -> None:
    """List the newest reports and the most frequent faults, or export reports."""
    from fedinspect.client.line.conformity.reports import export_reports, frequent_faults, search_reports
    from fedinspect.client.line.home import LineHome

    state = LineHome.open(home)
    if out:
        export_reports(state, out, search)
        say(f"Reports: {out}")
        return
    found, faults = search_reports(state, search), frequent_faults(state)
    if json:
        say_json({"reports": found, "faults": faults})
        return
    columns = ("id", "time", "unit", "verdict", "who")
    say_table(columns, ([report[name] for name in columns] for report in found))
    say()
    say_table(("part", "fault", "units in 30 days"), (list(fault.values()) for fault in faults))
