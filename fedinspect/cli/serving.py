"""What runs at a plant until it is stopped: `serve`, and `client run` with the service beside it."""

import gc
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Literal

import typer

from fedinspect.cli import client
from fedinspect.cli.options import DEFAULT_HOME, Home
from fedinspect.cli.output import say
from fedinspect.errors import UserError

_LONGEST_TURN = 0.0005
"""Seconds that a thread may keep the interpreter. Beside an export, a part waits that long many times."""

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
    from fedinspect.cli.until_stopped import run_service
    from fedinspect.client.home import PlantHome
    from fedinspect.client.line.beside_agent import stay_with_agent
    from fedinspect.client.line.home import LineHome
    from fedinspect.client.line.service import Service
    from fedinspect.client.line.settings import load_line

    if release is None and not PlantHome.exists(home):
        raise UserError("Name a release folder or a stations file.")
    settings = load_line(release, port=port, host=host, grpc_port=grpc_port, updates=updates)
    sys.setswitchinterval(_LONGEST_TURN)
    gc.freeze()  # else each full collection walks the libraries, and no part is answered meanwhile
    service = Service(LineHome.open(home, create=True), settings, token=token)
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

    from fedinspect.cli.until_stopped import run_service
    from fedinspect.client.agent import Agent
    from fedinspect.client.home import PlantHome
    from fedinspect.client.line.beside_agent import ServiceProcess

    state = PlantHome.open(home)
    agent = Agent.configured(state, hours=hours, cpus=cpus, proxy=proxy, ca=ca)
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
            agent.run()

    run_service(train_and_inspect, agent.stop)
