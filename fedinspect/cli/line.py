"""Inspecting on the line: `serve`, the `line` commands, and the agent that runs beside it."""

import sys
import time
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from fedinspect.cli import client
from fedinspect.cli.options import DEFAULT_HOME, BackupFile, Home, Json, command_group
from fedinspect.cli.output import say, say_json, say_table
from fedinspect.errors import UserError, listing
from fedinspect.times import when

if TYPE_CHECKING:
    from fedinspect.client.line.home import LineHome

group = command_group("Look after the line: releases, lab results, accounts and the history.")

Host = Annotated[
    str | None,
    typer.Option(
        help="This machine's name or address. Off loopback, TLS and tokens apply. [default: 127.0.0.1]"
    ),
]
Updates = Annotated[
    Literal["approved", "automatic"] | None,
    typer.Option(help="Whether a new release waits for a person after its trial. [default: approved]"),
]
GrpcPort = Annotated[
    int | None, typer.Option(min=0, max=65535, help="Also speak the Open Inference Protocol.")
]
StationName = Annotated[
    str | None, typer.Argument(metavar="[STATION]", help="Needed if several could be meant.")
]
By = Annotated[str | None, typer.Option(help="Your name, for the history. [default: your login]")]


def add_to(app: typer.Typer) -> None:
    app.command()(serve)
    app.add_typer(group, name="line")
    client.app.command()(run)
    client.app.command()(approve)


def _open(root: Path, *, create: bool = False) -> "LineHome":
    from fedinspect.client.line.home import LineHome

    return LineHome.open(root, create=create)


def _who(by: str | None) -> str:
    from fedinspect.client.line.home import local_user

    return f"{by} via {local_user()}" if by else local_user()


def serve(
    release: Annotated[
        Path | None,
        typer.Argument(
            metavar="[RELEASE]",
            help="A release folder or a stations file. [default: the federation's releases]",
        ),
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="For REST and the pages. [default: 8080]")
    ] = None,
    host: Host = None,
    grpc_port: GrpcPort = None,
    updates: Updates = None,
    token: Annotated[
        str | None,
        typer.Option(envvar="FEDINSPECT_TOKEN", help="Of the account 'admin'. Best set in the environment."),
    ] = None,
    beside_agent: Annotated[bool, typer.Option("--beside-agent", hidden=True)] = False,
    home: Home = DEFAULT_HOME,
) -> None:
    """Inspect parts until stopped, with or without a federation.

    Send one with: curl --data-binary @part.jpg '127.0.0.1:8080/v1/inspect?part_id=4711'

    The station pages are at /, and /openapi.json describes every route.
    """
    from fedinspect.cli.process import run_service
    from fedinspect.client.home import PlantHome
    from fedinspect.client.line.beside_agent import stay_with_agent
    from fedinspect.client.line.service import Service
    from fedinspect.client.line.settings import load_line

    if release is None and not PlantHome.exists(home):
        raise UserError("Name a release folder or a stations file.")
    settings = load_line(release, port=port, host=host, grpc_port=grpc_port, updates=updates)
    service = Service(_open(home, create=True), settings, token=token)
    announce = stay_with_agent(service.stop) if beside_agent else say
    run_service(lambda: service.serve(announce), service.stop)


def run(
    hours: Annotated[
        str | None,
        typer.Option(help="When to train, such as 'Mon-Fri 18:00-06:00, Sat-Sun', or 'always'. Remembered."),
    ] = None,
    cpus: Annotated[
        int | None, typer.Option(min=0, help="The most cores to train on; 0 for all. Remembered.")
    ] = None,
    proxy: client.Proxy = None,
    ca: client.Ca = None,
    stations: Annotated[
        Path | None,
        typer.Option(
            exists=True, dir_okay=False, help="Also inspect, at the stations in this file. Remembered."
        ),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(
            min=0, max=65535, help="Also inspect, with REST and the pages on this port. Remembered."
        ),
    ] = None,
    host: Host = None,
    grpc_port: GrpcPort = None,
    updates: Updates = None,
    forget_line: Annotated[
        bool,
        typer.Option(
            "--forget-line",
            help="Forget --stations, --port, --host, --grpc-port and --updates of earlier runs.",
        ),
    ] = False,
    home: Home = DEFAULT_HOME,
) -> None:
    """Run the agent until it is stopped."""
    import json

    from fedinspect.cli.process import run_service
    from fedinspect.client.agent import Agent
    from fedinspect.client.home import PlantHome
    from fedinspect.client.line.beside_agent import ServiceProcess
    from fedinspect.client.membership import authorities_in
    from fedinspect.federation.hours import Hours
    from fedinspect.threads import limit_cores

    Hours.parse(hours, time.time())
    state = PlantHome.open(home)
    given = {
        "hours": hours,
        "cpus": cpus,
        "proxy": proxy,
        "extra_authorities": authorities_in(ca) if ca else None,
    }
    with state.occupied(), state.database.transaction():
        state.database.set(**{name: value for name, value in given.items() if value is not None})
        agent = Agent(state)  # a setting that it refuses is not kept
    line = {} if forget_line else json.loads(state.database.setting("line") or "{}")
    options = {"port": port, "host": host, "grpc-port": grpc_port, "updates": updates}
    options["stations"] = str(stations.absolute()) if stations else None
    line |= {name: value for name, value in options.items() if value is not None}
    if "stations" in line and not Path(line["stations"]).is_file():
        raise UserError(f"The stations file {line['stations']} is gone. Give --stations, or --forget-line.")
    arguments = [value if name == "stations" else f"--{name}={value}" for name, value in line.items()]

    def train_and_inspect() -> None:
        with ServiceProcess([f"--home={home}", *arguments]) if arguments else nullcontext():
            state.database.set(line=json.dumps(line))  # only what the service has started with
            if limit := state.database.setting("cpus"):
                limit_cores(limit)
            agent.run()

    run_service(train_and_inspect, agent.stop)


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
    from fedinspect.client.line.history.labels import import_labels

    receipt = import_labels(_open(home), table, _who(by))
    say(f"Stored {receipt.stored} results; {receipt.known} were known already.")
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
