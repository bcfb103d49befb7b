"""The `line` commands, which look after the inspection service."""

import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fedinspect.cli import client, serving
from fedinspect.cli.options import DEFAULT_HOME, BackupFile, Home, Json, command_group
from fedinspect.cli.output import say, say_json, say_table
from fedinspect.errors import UserError, listing
from fedinspect.times import when

if TYPE_CHECKING:
    from fedinspect.client.line.home import LineHome

group = command_group("Look after the line: releases, lab results, accounts and the history.")

StationName = Annotated[
    str | None, typer.Argument(metavar="[STATION]", help="Needed if several could be meant.")
]
By = Annotated[str | None, typer.Option(help="Your name, for the history. [default: your login]")]


def add_to(app: typer.Typer) -> None:
    app.command()(serving.serve)
    app.add_typer(group, name="line")
    client.app.command()(serving.run)
    client.app.command()(approve)


def _open(root: Path, *, create: bool = False) -> "LineHome":
    from fedinspect.client.line.home import LineHome

    return LineHome.open(root, create=create)


def _who(by: str | None) -> str:
    from fedinspect.client.line.home import acting, local_user

    return acting(by, local_user())


def _one_station(state: "LineHome", name: str | None, having: str, none: str) -> str:
    names = [name] if name else [row["name"] for row in state.stations() if row[having]]
    if len(names) != 1:
        raise UserError(f"Name one of the stations: {', '.join(names)}." if names else none)
    return names[0]


def _say_trial(station: dict[str, Any]) -> None:
    trial, about = station["trial"], f"At {station['name']}, {station['candidate']}"
    if not trial or trial["failure"]:
        say(f"{about} cannot run: {trial['failure']}" if trial else f"{about} awaits its trial.")
        return
    say(f"{about} would change {len(trial['changes'])} of {trial['parts']} recent verdicts.")
    if trial["changes"]:
        columns = ("part_id", "was", "would_be", "label", "reason")
        say_table(
            ("part", "was", "would be", "label", "reason"),
            ([c[name] for name in columns] for c in trial["changes"]),
        )


def _say_once_swapped(state: "LineHome", station: str) -> None:
    from fedinspect.client.line.status import await_swap

    release = await_swap(state, station)
    say(f"{station} inspects with {release}." if release else "It takes effect when the service is started.")


@group.command()
def approve(
    station: StationName = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask on a terminal.")] = False,
    by: By = None,
    home: Home = DEFAULT_HOME,
) -> None:
    """List the verdicts that a new release would change, and swap it in."""
    from fedinspect.client.line.status import await_trial
    from fedinspect.client.line.updates import approval

    state = _open(home)
    name = _one_station(state, station, "candidate", "No release awaits approval.")
    now = await_trial(state, name)
    if now["trial"] and not now["trial"]["failure"]:
        _say_trial(now)
        if sys.stdin.isatty() and not yes:
            typer.confirm("Approve it?", abort=True)
    approval.approve(state, name, _who(by), now["candidate"])
    _say_once_swapped(state, name)


@group.command()
def rollback(station: StationName = None, by: By = None, home: Home = DEFAULT_HOME) -> None:
    """Go back to a station's release before this one."""
    from fedinspect.client.line.updates import approval

    state = _open(home)
    name = _one_station(state, station, "previous", "No station has an earlier release to go back to.")
    approval.roll_back(state, name, _who(by))
    _say_once_swapped(state, name)


@group.command()
def status(json: Json = False, home: Home = DEFAULT_HOME) -> None:
    """Show each station's release, lab queue and alarms, and what a waiting release would change."""
    from fedinspect.client.line.status import line_status

    state = _open(home)
    now: dict[str, Any] = line_status(state) | {"running": state.is_running()}
    if json:
        say_json(now)
        return
    say(f"Serving at {now['url']}\n" if now["running"] else "The service is not running.\n")
    say_table(
        ("station", "release", "at the lab", "escape rate"),
        (
            (s["name"], s["release"], s["lab_queue"], s["escapes"] and float(s["escapes"]["rate"]))
            for s in now["stations"]
        ),
    )
    for alarm in now["alarms"]:
        say(f"\nAlarm at {alarm['station'] or 'the line'} ({when(alarm['since'])}): {alarm['message']}")
    for station in now["stations"]:
        if station["candidate"]:
            say()
            _say_trial(station)


@group.command()
def label(
    table: Annotated[
        Path,
        typer.Argument(
            exists=True, dir_okay=False, help="CSV, Excel or Parquet, with 'part_id' and 'result'."
        ),
    ],
    by: By = None,
    home: Home = DEFAULT_HOME,
) -> None:
    """Store the lab's results. The same file may be given again as it grows."""
    from fedinspect.client.line.history.lab_files import import_labels

    receipt = import_labels(_open(home), table, _who(by))
    say(f"Results stored: {receipt.stored}. Known already: {receipt.known}.")
    if receipt.problems:
        raise UserError(f"These were not stored:\n{listing(receipt.problems, 50)}")


@group.command()
def export(
    file: Annotated[Path, typer.Argument(help="A new .csv or .jsonl file.")],
    since: Annotated[datetime | None, typer.Option(help="In local time.")] = None,
    until: Annotated[datetime | None, typer.Option(help="Up to, and without, this time.")] = None,
    home: Home = DEFAULT_HOME,
) -> None:
    """Write every verdict, label, setting, approval and alarm, for an audit."""
    from fedinspect.client.line.history.audit import export_history

    export_history(_open(home), file, since, until)
    say(f"Wrote {file}.")


@group.command()
def examples(station: StationName = None, home: Home = DEFAULT_HOME) -> None:
    """Print where a station's labelled parts are, as data for 'simulate' and 'evaluate'."""
    from fedinspect.client.line.history.examples import station_examples

    state = _open(home)
    say(str(station_examples(state, _one_station(state, station, "current", "No station has a release."))))


@group.command()
def accept_drift(station: StationName = None, by: By = None, home: Home = DEFAULT_HOME) -> None:
    """End a drift alarm, and take the next parts as the new normal."""
    from fedinspect.client.line import drift

    state = _open(home)
    name = _one_station(state, station, "baseline", "No station has had enough parts to drift.")
    drift.accept_drift(state, name, _who(by))
    say(f"The next {drift.BASELINE_PARTS} parts at {name} are the new normal.")


@group.command()
def account(
    name: Annotated[
        str | None, typer.Argument(help="A person or machine. Without one, list the accounts.")
    ] = None,
    remove: Annotated[bool, typer.Option("--remove", help="End its access.")] = False,
    home: Home = DEFAULT_HOME,
) -> None:
    """Print a new token for an account, in place of any that it had."""
    from fedinspect.client.line import accounts

    state = _open(home, create=True)
    if name is None:
        say("\n".join(accounts.token_hashes(state)))
    elif remove:
        accounts.remove_account(state, name, _who(None))
        say(f"Removed '{name}'.")
    else:
        say(accounts.add_account(state, name, _who(None)))


@group.command()
def backup(file: BackupFile, home: Home = DEFAULT_HOME) -> None:
    """Save the history, labelled pictures, releases and keys, also while the service runs."""
    _open(home).backup(file)
    say(f"Wrote {file}. It holds private keys, and the pictures of labelled parts.")


@group.command()
def restore(file: BackupFile, home: Home = DEFAULT_HOME) -> None:
    """Bring a backup up in a home that has no line."""
    from fedinspect.client.line.home import LineHome

    say(f"Restored the line into {LineHome.restore(file, home).folder}.")
