"""Running the coordinator, looking at it and keeping it safe."""

from pathlib import Path
from typing import Annotated

import typer

from fedinspect.cli.options import DEFAULT_HOME, BackupFile, Home, Json
from fedinspect.cli.output import say, say_json, say_table
from fedinspect.cli.server.options import open_home
from fedinspect.errors import UserError
from fedinspect.times import when


def _file(help: str) -> object:
    return typer.Option(exists=True, dir_okay=False, help=help)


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
    from fedinspect.cli.until_stopped import run_service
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
    coordinator = Coordinator(open_home(home, create=True), listening)
    run_service(lambda: coordinator.serve(say), coordinator.stop)


def status(json: Json = False, home: Home = DEFAULT_HOME) -> None:
    """Show plants, use cases and runs."""
    from fedinspect.server.status import status, summary

    now = status(open_home(home))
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


def audit(
    last: Annotated[int, typer.Option(min=0, max=2**31, help="How many entries to print.")] = 20,
    json: Json = False,
    home: Home = DEFAULT_HOME,
) -> None:
    """Verify the whole audit log, and print its end."""
    log = open_home(home).audit
    (count, head), entries = log.verify(), log.latest(last)[::-1]
    if json:
        say_json({"verified": count, "hash": head, "entries": entries})
        return
    say_table(("entry", "time", "event", "details"), (list(entry.values())[:4] for entry in entries))
    say(f"\nAll {count} entries verify. Last hash: {head}")


def password(home: Home = DEFAULT_HOME) -> None:
    """Print a new password for the operator pages; the old one stops working."""
    from fedinspect.server.pages.password import new_password

    say(new_password(open_home(home)))


def backup(file: BackupFile, home: Home = DEFAULT_HOME) -> None:
    """Save the coordinator's state, also while it runs."""
    open_home(home).backup(file)
    say(f"Wrote {file}. It holds the coordinator's private keys.")


def restore(file: BackupFile, home: Home = DEFAULT_HOME) -> None:
    """Bring a backup up in a new home. Plants stay shut out until they are confirmed."""
    from fedinspect.server import enrolment
    from fedinspect.server.home import CoordinatorHome

    plants = enrolment.unconfirmed(CoordinatorHome.restore(file, home))
    say("Restored; 'fedinspect server start' runs it. Open invites and catalog tokens are void.")
    if plants:
        say("The backup cannot know of later revocations. Leave out any plant revoked since, and run:")
        say(f"  fedinspect server confirm {' '.join(plants)}")
