"""The commands. Each imports what it needs when it runs, so that `--help` is instant."""

import io
import os
import sqlite3
import sys
from typing import Annotated

import typer

from fedinspect import __version__
from fedinspect.cli import client, conformity, data, inference, line, market, sampling, server, simulation
from fedinspect.cli.options import command_group
from fedinspect.errors import UserError
from fedinspect.terminal import printable

app = command_group("Train quality-inspection models across plants, with no image leaving a plant.")
for command in (
    simulation.demo,
    data.init,
    data.check,
    simulation.simulate,
    simulation.sweep,
    simulation.repeat,
    inference.evaluate,
    inference.predict,
    inference.calibrate,
):
    app.command()(command)
app.add_typer(server.app, name="server")
app.add_typer(client.app, name="client")
for module in (line, conformity, sampling, market):
    module.add_to(app)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fedinspect {__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, help="Show the version.", allow_from_autoenv=False),
    ] = False,
    plugin: simulation.Plugins = None,
) -> None:
    from fedinspect.progress import show_progress

    show_progress()
    simulation.load_plugins(plugin)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="fedinspect", auto_envvar_prefix="FEDINSPECT")
    except UserError as error:
        sys.exit(f"Error: {printable(str(error))}")
    except sqlite3.DatabaseError as error:
        sys.exit(f"Error: the state cannot be used: {error}. Check the disk, or restore a backup.")
    except OSError as error:
        place = (
            f"{os.fsdecode(error.filename)}: "
            if isinstance(error.filename, str | bytes | os.PathLike)
            else ""
        )
        sys.exit(f"Error: {printable(place)}{error.strerror or error}.")
