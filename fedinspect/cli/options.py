"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from fedinspect.errors import UserError

UseCaseFile = Annotated[Path, typer.Argument(metavar="USECASE", help="The use case file.")]
ReleaseFolder = Annotated[Path, typer.Argument(metavar="RELEASE", help="A release folder.")]
Data = Annotated[Path, typer.Argument(help="A folder of images and labels, or one label file in it.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Decides the start and the order of training.")]
Weights = Annotated[
    Path | None,
    typer.Option(
        exists=True, dir_okay=False, help="Your own start: an Ultralytics .pt, or timm's model.safetensors."
    ),
]
Detector = Annotated[
    Path | None,
    typer.Option(metavar="RELEASE", help="For anomaly: the detector that finds the regions to inspect."),
]
ClassMap = Annotated[
    list[str] | None,
    typer.Option(
        "--map", metavar="OURS=THEIRS", help="Rename one of your classes; 'OURS=' ignores it. Repeatable."
    ),
]
Home = Annotated[
    Path,
    typer.Option(envvar="FEDINSPECT_HOME", help="Where the state is kept.", show_default="~/.fedinspect"),
]
DEFAULT_HOME = Path("~/.fedinspect").expanduser()
UseCaseId = Annotated[str, typer.Argument(metavar="USECASE_ID", help="The use case's id.")]
BackupFile = Annotated[Path, typer.Argument(metavar="FILE", help="The archive. It holds private keys.")]


def command_group(summary: str) -> typer.Typer:
    return typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


def renames(pairs: list[str] | None) -> dict[str, str]:
    for pair in pairs or ():
        if "=" not in pair:
            raise UserError(f"--map takes OURS=THEIRS, not '{pair}'.")
    return {ours: theirs for ours, _, theirs in (pair.rpartition("=") for pair in pairs or ())}
