"""Exporting a release's shell."""

from pathlib import Path
from typing import Annotated

import typer

from fedinspect.cli.options import command_group
from fedinspect.cli.output import say

app = command_group("Describe a release as an Asset Administration Shell.")


@app.command()
def export(
    release: Annotated[Path, typer.Argument(metavar="RELEASE", help="A release folder, or a package.")],
    out: Annotated[
        Path, typer.Option(dir_okay=False, help="An .aasx with the weights, or a .json or .xml without.")
    ],
    xml_inside: Annotated[
        bool, typer.Option("--xml-inside", help="For tools that read no JSON in an .aasx.")
    ] = False,
) -> None:
    """Write a release's shell."""
    from fedinspect.aas import package

    package.export(release, out, xml_inside=xml_inside)
    say(f"Wrote {out}.")
