"""Deciding what goes to the lab."""

from pathlib import Path
from typing import Annotated

import typer

from fedinspect.cli.options import ClassMap, Json, ReleaseFolder, command_group, renames
from fedinspect.cli.output import say, say_json, say_table

app = command_group("Choose the parts that are worth a lab test or a label.")


@app.command()
def replay(
    table: Annotated[Path, typer.Argument(help="Parameters and results, in the order of production.")],
    result_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column that says ok or nok.")
    ] = None,
    budget: Annotated[float, typer.Option(help="The share of parts that the lab can take.")] = 0.1,
    delay: Annotated[int, typer.Option(min=0, help="Parts that are made before a result is back.")] = 10,
    warm_up: Annotated[
        int | None, typer.Option(min=0, help="First parts with known results. [default: a fifth, up to 1000]")
    ] = None,
    release: Annotated[
        Path | None, typer.Option(help="A process release that judges each part first.")
    ] = None,
    shuffle: Annotated[bool, typer.Option("--shuffle", help="Play the parts in a random order.")] = False,
    seed: Annotated[int, typer.Option(min=0, help="Decides the shuffle and the random draws.")] = 0,
    map: ClassMap = None,
    json: Json = False,
    out: Annotated[
        Path | None, typer.Option(help="The report's folder. [default: runs/replay-NAME; none with --json]")
    ] = None,
) -> None:
    """Compare smart, periodic and random sampling on a recorded table."""
    from fedinspect.simulation import replay as replaying
    from fedinspect.usecase import as_name

    played = replaying.replay(
        table,
        result_column=result_column,
        budget=budget,
        delay=delay,
        warm_up=warm_up,
        release=release,
        renames=renames(map),
        shuffle=shuffle,
        seed=seed,
    )
    figures = played.figures()
    if json:
        say_json(figures)
    else:
        smart, columns = figures["smart"], ("inspected", "defects_caught", "scrap_before_detection")
        say(f"{smart['parts']} parts with {smart['defects']} defects, after a warm-up of {played.warm_up}\n")
        rows = ([name, *(own[column] for column in columns)] for name, own in figures.items())
        say_table(["policy", *(column.replace("_", " ") for column in columns)], rows)
    if out or not json:
        from fedinspect.simulation.replay_report import write_report

        report = write_report(played, out or Path("runs", f"replay-{as_name(table.stem)}"))
        if not json:
            say(f"\nReport: {report}")


@app.command()
def pick(
    release: ReleaseFolder,
    photos: Annotated[Path, typer.Argument(help="A folder of unlabelled photos.")],
    count: Annotated[int, typer.Option(min=1, help="How many to pick.")] = 50,
    labelled: Annotated[
        Path | None, typer.Option(metavar="DATA", help="Labelled data; photos like these are not picked.")
    ] = None,
    format: Annotated[str, typer.Option(help="cvat or label-studio.")] = "cvat",
    map: ClassMap = None,
    json: Json = False,
    out: Annotated[Path | None, typer.Option(help="A new folder for copies and predicted boxes.")] = None,
) -> None:
    """Rank photos by how much a label would teach, and export them for a labelling tool."""
    from fedinspect.client import picking

    picks = picking.pick(
        release, photos, count=count, labelled=labelled, renames=renames(map), out=out, tool=format
    )
    rows = [
        {
            "input": str(one.photo),
            "why": one.why,
            "verdict": one.inspection.verdict,
            "score": one.inspection.score,
        }
        for one in picks
    ]
    if json:
        for row in rows:
            say_json(row)
        return
    say_table(("photo", "why", "verdict", "score"), (list(row.values()) for row in rows))
    if len(picks) < count:
        say(f"\nOnly {len(picks)} photos differ from each other and from the labelled ones.")
    if out:
        say(f"\nExported to {out}")


def add_to(commands: typer.Typer) -> None:
    commands.add_typer(app, name="sampling")
