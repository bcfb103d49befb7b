"""Plant IT's commands."""

from dataclasses import asdict, astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedinspect.cli.options import (
    DEFAULT_HOME,
    BackupFile,
    ClassMap,
    Data,
    Home,
    Json,
    UseCaseId,
    command_group,
    renames,
)
from fedinspect.cli.output import say, say_json, say_table
from fedinspect.errors import UserError
from fedinspect.times import when

if TYPE_CHECKING:
    from fedinspect.client.home import PlantHome

app = command_group("Take part as a plant.")

Proxy = Annotated[
    str | None,
    typer.Option(metavar="URL", help="An HTTP proxy, or 'none'. Remembered. [default: HTTPS_PROXY]"),
]
Ca = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="The CA of a proxy that re-signs TLS. Remembered."),
]


def _open(root: Path, *, create: bool = False) -> "PlantHome":
    from fedinspect.client.home import PlantHome

    return PlantHome.open(root, create=create)


@app.command()
def join(
    invite: Annotated[str, typer.Argument(envvar="FEDINSPECT_INVITE", help="From the operator.")],
    proxy: Proxy = None,
    ca: Ca = None,
    home: Home = DEFAULT_HOME,
) -> None:
    """Enrol this plant, with a key that is made here and stays here."""
    from fedinspect.client import membership
    from fedinspect.federation.signing import fingerprint

    joined = membership.join(_open(home, create=True), invite, proxy=proxy, ca=ca)
    say(
        f"Joined {joined.url} as '{joined.plant}'. The coordinator's signing key is "
        f"{fingerprint(joined.signer)}."
    )


@app.command()
def contribute(
    usecase: UseCaseId,
    data: Data,
    map: ClassMap = None,
    min_plants: Annotated[
        int | None,
        typer.Option(
            help="The fewest plants that must add to a sum. With 2, each can work out the other's update; "
            "1 is for data that is no secret. [default: 3]"
        ),
    ] = None,
    unmasked: Annotated[
        bool,
        typer.Option("--unmasked", help="Agree to a use case that shows the operator this plant's updates."),
    ] = False,
    home: Home = DEFAULT_HOME,
) -> None:
    """Check a folder against a use case, and agree to train on it."""
    import yaml

    from fedinspect.client import membership

    state = _open(home)
    agreed, dataset = membership.contribute(
        state, usecase, data, renames(map), min_plants=min_plants, unmasked=unmasked
    )
    say(yaml.safe_dump(agreed.document(), sort_keys=False, allow_unicode=True))
    say(
        f"Agreed to train this on the {len(dataset.examples)} labelled {dataset.noun} in {dataset.source}, "
        "while 'client run' runs."
    )
    if not agreed.masking:
        say("Updates leave unmasked: the operator sees this plant's own.")
    elif (minimum := state.agreement(usecase).min_plants) == 1:
        say("Updates leave masked, but a sum may be this plant's alone, and then the operator sees it.")
    else:
        say(f"Updates leave masked, and only for sums to which {minimum} plants or more add.")


@app.command()
def peers(
    insist: Annotated[
        bool | None,
        typer.Option(
            "--insist/--no-insist",
            help="Train only with plants approved by 'client trust', not pinned at first use. Remembered.",
        ),
    ] = None,
    json: Json = False,
    home: Home = DEFAULT_HOME,
) -> None:
    """List the other plants' keys, which this plant's masks rest on."""
    from fedinspect.client import peers
    from fedinspect.client.status import status

    state = _open(home)
    now = status(state)
    if insist is not None:
        peers.insist_on_approval(state, insist)
    known, insists = peers.peers(state), peers.insists(state)
    if json:
        say_json({"fingerprint": now["fingerprint"], "insist": insists, "peers": list(map(asdict, known))})
        return
    say(f"This plant, {now['plant']}, has the key {now['fingerprint']}.")
    say("It trains only with approved plants.\n" if insists else "It pins a new plant's key at first use.\n")
    say_table(("plant", "state", "pinned", "refused"), map(astuple, known))
    say(
        "\nAsk a plant for its fingerprint, not through the operator, and then:\n"
        "  fedinspect client trust PLANT FINGERPRINT"
    )


@app.command()
def trust(
    plant: Annotated[str, typer.Argument(help="The other plant's name.")],
    fingerprint: Annotated[str, typer.Argument(help="As its own 'client status' shows it.")],
    home: Home = DEFAULT_HOME,
) -> None:
    """Approve another plant's key, or its new one."""
    from fedinspect.client import peers

    peers.trust(_open(home), plant, fingerprint)
    say(f"Approved that key for '{plant}', and no other.")


@app.command()
def withdraw(usecase: UseCaseId, home: Home = DEFAULT_HOME) -> None:
    """Stop contributing to a use case. Releases that the plant has stay."""
    from fedinspect.client import membership

    membership.withdraw(_open(home), usecase)
    say(f"Withdrew from '{usecase}'.")


@app.command()
def status(
    sent: Annotated[
        int,
        typer.Option(min=0, max=2**31, help="Also list this many of the last messages that left the plant."),
    ] = 0,
    json: Json = False,
    home: Home = DEFAULT_HOME,
) -> None:
    """Show what this plant contributes, has sent and has received."""
    from fedinspect.client.status import status

    state = _open(home)
    now, messages = status(state), state.sent(sent)[::-1]
    if json:
        say_json(now | {"sent": messages})
        return
    say(
        f"Plant {now['plant']} (key {now['fingerprint']}), hours: {now['hours']}, cores: "
        f"{now['cpus'] or 'all'}"
    )
    say(
        "\n".join(
            [f"Last contact with {now['coordinator']}: {when(now['last_contact'])}", *now["problems"], ""]
        )
    )
    rows = (
        (u["id"], u["state"], f"{u['sent_bytes'] / 1e6:.1f} MB", u["data"], u["release"])
        for u in now["usecases"]
    )
    say_table(("use case", "state", "sent", "data", "release"), rows)
    for usecase in now["usecases"]:
        if vote := usecase["vote"]:
            say(
                f"\nOn the candidate of run {vote['run']} of '{usecase['id']}', this plant voted "
                f"'{vote['vote']}'. Its figures stay here:"
            )
            say_table(
                ("figure", "candidate", "current release", "tolerance", "standard error"),
                (list(figure.values()) for figure in vote["figures"]),
            )
    if messages:
        say()
        say_table(
            ("time", "use case", "bytes", "content"),
            ((when(m["time"]), m["usecase"], m["bytes"], m["what"]) for m in messages),
        )


@app.command()
def doctor(json: Json = False, home: Home = DEFAULT_HOME) -> None:
    """Check proxy, DNS, TCP, TLS, version, clock, enrolment, data and disk."""
    from fedinspect.client.doctor import examine

    findings = []
    for finding in examine(_open(home)):
        findings.append(finding)
        if not json:
            say(f"{'ok' if finding.ok else 'FAULT':5}  {finding.check:9}  {finding.detail}")
    if json:
        say_json([asdict(finding) for finding in findings])
    if faults := [finding.check for finding in findings if not finding.ok]:
        raise UserError(f"Faults found: {', '.join(faults)}.")


@app.command()
def compare(
    usecase: Annotated[
        str | None, typer.Argument(metavar="[USECASE_ID]", help="Needed if there are several.")
    ] = None,
    json: Json = False,
    home: Home = DEFAULT_HOME,
) -> None:
    """Does joining help us? Trains a model alone, and compares on held-out images."""
    from fedinspect.simulation import benefit
    from fedinspect.threads import limit_cores

    state = _open(home)
    names = [usecase] if usecase else list(state.agreements())
    if len(names) != 1:
        raise UserError(
            f"Name one use case that this plant contributes to: {', '.join(names) or 'none yet'}."
        )
    if limit := state.database.setting("cpus"):
        limit_cores(limit)
    found = benefit.compare(state, names[0])
    if json:
        say_json(asdict(found))
        return
    if found.gain:
        rows = {**found.scores, "shared less alone": found.gain}
        say_table(
            ("model", found.metric, "95% interval"),
            ((name.replace("_", "-"), e.value, f"{e.low:.3f} to {e.high:.3f}") for name, e in rows.items()),
        )
        say(
            f"\nOn {found.held_out_images} held-out images. What only other plants have seen does not show "
            "here."
        )
    say(found.answer)


@app.command()
def backup(file: BackupFile, home: Home = DEFAULT_HOME) -> None:
    """Save the plant's key, agreements and releases, also while the agent runs."""
    _open(home).backup(file)
    say(
        f"Wrote {file}. It holds the plant's private key, and no images. "
        "'line backup' saves verdicts and labels."
    )


@app.command()
def restore(file: BackupFile, home: Home = DEFAULT_HOME) -> None:
    """Bring a backup up in a new home."""
    from fedinspect.client.home import PlantHome

    state = PlantHome.restore(file, home)
    say(
        f"Restored plant '{state.name}'. Stop the old agent, check with 'client doctor', then start "
        "'client run'."
    )
