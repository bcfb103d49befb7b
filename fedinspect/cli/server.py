"""The operator's commands."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedinspect.cli.options import (
    DEFAULT_HOME,
    BackupFile,
    Detector,
    Home,
    Json,
    UseCaseFile,
    Weights,
    command_group,
)
from fedinspect.cli.output import say, say_json, say_table
from fedinspect.errors import UserError
from fedinspect.times import when

if TYPE_CHECKING:
    from fedinspect.server.home import CoordinatorHome

app = command_group("Run the coordinator, as the neutral operator.")

Plant = Annotated[str, typer.Argument(help="The plant's name.")]
AnyUseCase = Annotated[str, typer.Argument(metavar="USECASE", help="The use case's id, or its file.")]


def _open(root: Path, *, create: bool = False) -> "CoordinatorHome":
    from fedinspect.server.home import CoordinatorHome

    return CoordinatorHome.open(root, create=create)


def _id_of(usecase: str) -> str:
    from fedinspect.shared_models.tasks import load_usecase

    return load_usecase(Path(usecase)).id if "." in usecase else usecase


def _file(help: str) -> object:
    return typer.Option(exists=True, dir_okay=False, help=help)


@app.command()
def start(
    host: Annotated[
        str | None,
        typer.Option(help="The name by which plants reach it. [default: as last time, or localhost]"),
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65534, help="[default: as last time, or 8443]")
    ] = None,
    pages_host: Annotated[
        str, typer.Option(help="Where the operator pages listen; off loopback they use TLS.")
    ] = "127.0.0.1",
    pages_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="[default: the port after --port]")
    ] = None,
    cert: Annotated[
        Path | None, _file("Your own TLS certificate chain, not the built-in CA's. Remembered.")
    ] = None,
    key: Annotated[Path | None, _file("Its private key.")] = None,
    ca: Annotated[Path | None, _file("The company CA that issued it, for invites to pin.")] = None,
    built_in_ca: Annotated[bool, typer.Option("--built-in-ca", help="Forget an earlier --cert.")] = False,
    patience: Annotated[
        float, typer.Option(min=1, max=3600, help="Seconds of silence after which a plant is away.")
    ] = 30,
    home: Home = DEFAULT_HOME,
) -> None:
    """Run the coordinator until it is stopped. Unfinished runs go on."""
    from fedinspect.cli.process import run_service
    from fedinspect.server.coordinator import Coordinator, Listening
    from fedinspect.web.certificates import OwnCertificate

    if (key or ca) and not cert:
        raise UserError("--key and --ca go with --cert.")
    listening = Listening(
        host,
        port,
        pages_host,
        pages_port,
        OwnCertificate(cert, key, ca) if cert else None,
        built_in_ca,
        patience,
    )
    coordinator = Coordinator(_open(home, create=True), listening)
    run_service(lambda: coordinator.serve(say), coordinator.stop)


@app.command()
def add(usecase: UseCaseFile, home: Home = DEFAULT_HOME) -> None:
    """Offer a use case to the plants, or a new version of one."""
    from fedinspect.server import usecases
    from fedinspect.shared_models.tasks import load_usecase

    loaded = load_usecase(usecase)
    if usecases.add(_open(home, create=True), loaded):
        say(f"Added '{loaded.id}'. Plants agree to it with: fedinspect client contribute {loaded.id} DATA")
    else:
        say(f"'{loaded.id}' is unchanged.")


@app.command()
def invite(
    plant: Plant,
    hours: Annotated[float, typer.Option(help="How long it is valid.")] = 72,
    home: Home = DEFAULT_HOME,
) -> None:
    """Print an invite that lets one plant join."""
    from fedinspect.server import enrolment

    state = _open(home, create=True)
    for _ in range(50):  # 'server start' may have been launched a moment ago
        if not state.database.setting("url"):
            time.sleep(0.1)
    say(enrolment.invite(state, plant, hours))


@app.command()
def revoke(plant: Plant, home: Home = DEFAULT_HOME) -> None:
    """Shut a plant out at once, or withdraw its invite."""
    from fedinspect.server import enrolment

    enrolment.revoke(_open(home), plant)
    say(f"Revoked '{plant}'.")


@app.command()
def train(
    usecase: AnyUseCase,
    wait: Annotated[bool, typer.Option("--wait", help="Show progress until the run ends.")] = False,
    fresh: Annotated[bool, typer.Option("--fresh", help="Start anew, not from the current release.")] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with a failed or cancelled run.")] = False,
    quorum: Annotated[
        int | None,
        typer.Option(
            min=1, max=1000, help="Fewest plants a round. [default: two thirds, at least 3 if there are 3]"
        ),
    ] = None,
    deadline: Annotated[
        float | None, typer.Option(min=0.1, help="Seconds that a plant may take for a round. [default: 3600]")
    ] = None,
    without: Annotated[
        list[str] | None,
        typer.Option(metavar="PLANT", help="A plant that neither trains nor votes. Repeatable."),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=2**32 - 1,
            help="Decides the start and the order of training. [default: 0, then 1, ...]",
        ),
    ] = None,
    weights: Weights = None,
    detector: Detector = None,
    home: Home = DEFAULT_HOME,
) -> None:
    """Start a run. The running coordinator sees it through."""
    from fedinspect.server import runs, usecases
    from fedinspect.server.status import run_status, summary, wait_for_run
    from fedinspect.shared_models.tasks import load_usecase

    state, name = _open(home), _id_of(usecase)
    if name != usecase and load_usecase(Path(usecase)) != usecases.stored(state, name)[0]:
        raise UserError(
            f"{usecase} differs from the use case that was added. Run 'fedinspect server add' first."
        )
    anew = fresh or weights or seed is not None
    if resume and anew:
        raise UserError(
            "--resume keeps the run's start and seed; it takes only --quorum, --deadline and --without."
        )
    if resume or (runs.has_failed(state, name) and not (anew or without)):
        run = runs.resume(state, name, quorum=quorum, deadline=deadline, without=without or ())
    else:
        run = runs.train(
            state,
            name,
            fresh=fresh,
            seed=seed,
            weights=weights,
            detector=detector,
            quorum=quorum,
            deadline=deadline,
            without=without or (),
        )
    done = run_status(state, run.id)["round"]
    start = f"goes on after round {done}" if done else f"starts from {run.parent or 'an untrained model'}"
    say(f"Run {run.id} of '{name}' {start}, with a quorum of {run.quorum}.")
    if not state.is_running():
        say("It begins when the coordinator is started.")
    if wait:
        ended = wait_for_run(state, run.id)
        if ended["state"] != "released":
            remedy = " If one plant is at fault, train again with --without PLANT." * bool(ended["votes"])
            raise UserError(f"Run {run.id} ended as '{ended['state']}'. {summary(ended)}{remedy}")
        say(summary(ended))


@app.command()
def cancel(usecase: AnyUseCase, home: Home = DEFAULT_HOME) -> None:
    """Stop a use case's run. 'train --resume' takes it up again."""
    from fedinspect.server import runs

    runs.cancel(_open(home), _id_of(usecase))
    say("Cancelled.")


@app.command()
def status(json: Json = False, home: Home = DEFAULT_HOME) -> None:
    """Show plants, use cases and runs."""
    from fedinspect.server.status import status, summary

    now = status(_open(home))
    if json:
        say_json(now)
        return
    say("\n".join([f"Coordinator: {now['url'] or 'never started'}", *now["problems"], ""]))
    plants = [
        (
            p["name"],
            p["state"],
            when(p["last_seen"]),
            ", ".join(p["contributes"] + [f"{u} (must agree again)" for u in p["must_agree_again"]]),
        )
        for p in now["plants"]
    ]
    say_table(
        ("plant", "state", "last seen", "contributes to"),
        plants + [(i["plant"], "invited", "", "") for i in now["invites"]],
    )
    say()
    say_table(
        ("use case", "plants", "release"),
        ((u["id"], len(u["plants"]), u["release"]) for u in now["usecases"]),
    )
    say()
    runs = (
        (
            r["id"],
            r["usecase"],
            r["state"],
            f"{r['round']}/{r['rounds']}",
            r["score"],
            r["expected_end"] and when(r["expected_end"]),
            summary(r),
        )
        for r in now["runs"]
    )
    say_table(("run", "use case", "state", "round", "score", "should end", ""), runs)


@app.command()
def releases(json: Json = False, home: Home = DEFAULT_HOME) -> None:
    """List releases, and candidates that were held."""
    from fedinspect.server import registry
    from fedinspect.server.status import tally

    found = registry.releases(_open(home))
    if json:
        say_json(found)
        return
    rows = (
        (
            r["name"],
            r["state"],
            r["score"],
            when(r["created"]),
            r["published"],
            tally(r["votes"]) or None,
            r["folder"],
            r["held_because"] or "",
        )
        for r in found
    )
    say_table(("release", "state", "score", "made", "published", "votes", "folder", ""), rows)


@app.command()
def rollback(
    usecase: AnyUseCase,
    to: Annotated[
        int | None, typer.Option(min=1, help="The version. [default: the one before the current]")
    ] = None,
    home: Home = DEFAULT_HOME,
) -> None:
    """Make another release the current one."""
    from fedinspect.server import registry

    say(f"The current release is now {registry.rollback(_open(home), _id_of(usecase), to).name}.")


@app.command()
def audit(
    last: Annotated[int, typer.Option(min=0, max=2**31, help="How many entries to print.")] = 20,
    json: Json = False,
    home: Home = DEFAULT_HOME,
) -> None:
    """Verify the whole audit log, and print its end."""
    log = _open(home).audit
    (count, head), entries = log.verify(), log.latest(last)[::-1]
    if json:
        say_json({"verified": count, "hash": head, "entries": entries})
        return
    say_table(("entry", "time", "event", "details"), (list(entry.values())[:4] for entry in entries))
    say(f"\nAll {count} entries verify. Last hash: {head}")


@app.command()
def password(home: Home = DEFAULT_HOME) -> None:
    """Print a new password for the operator pages; the old one stops working."""
    from fedinspect.server.login import new_password

    say(new_password(_open(home)))


@app.command()
def backup(file: BackupFile, home: Home = DEFAULT_HOME) -> None:
    """Save the coordinator's state, also while it runs."""
    _open(home).backup(file)
    say(f"Wrote {file}. It holds the coordinator's private keys.")


@app.command()
def restore(file: BackupFile, home: Home = DEFAULT_HOME) -> None:
    """Bring a backup up in a new home. Plants stay shut out until they are confirmed."""
    from fedinspect.server import enrolment
    from fedinspect.server.home import CoordinatorHome

    plants = enrolment.unconfirmed(CoordinatorHome.restore(file, home))
    say("Restored. Open invites and catalog tokens are void.")
    if plants:
        say("The backup cannot know of later revocations. Leave out any plant revoked since, and run:")
        say(f"  fedinspect server confirm {' '.join(plants)}")


@app.command()
def confirm(
    plants: Annotated[list[str], typer.Argument(help="The plants' names.")], home: Home = DEFAULT_HOME
) -> None:
    """Let plants back in after a restore."""
    from fedinspect.server import enrolment

    enrolment.confirm(_open(home), plants)
    say(f"Confirmed {', '.join(plants)}.")
