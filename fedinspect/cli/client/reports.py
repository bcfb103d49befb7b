"""How the plant stands, what is wrong, and whether taking part pays."""

from dataclasses import asdict
from typing import Annotated

import typer

from fedinspect.cli.client.options import open_home
from fedinspect.cli.options import DEFAULT_HOME, Home, Json
from fedinspect.cli.output import say, say_json, say_table
from fedinspect.errors import UserError
from fedinspect.times import when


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

    state = open_home(home)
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


def doctor(json: Json = False, home: Home = DEFAULT_HOME) -> None:
    """Check proxy, DNS, TCP, TLS, version, clock, enrolment, data and disk."""
    from fedinspect.client.doctor import examine

    findings = []
    for finding in examine(open_home(home)):
        findings.append(finding)
        if not json:
            say(f"{'ok' if finding.ok else 'FAULT':5}  {finding.check:9}  {finding.detail}")
    if json:
        say_json([asdict(finding) for finding in findings])
    if faults := [finding.check for finding in findings if not finding.ok]:
        raise UserError(f"Faults found: {', '.join(faults)}.")


def compare(
    usecase: Annotated[
        str | None, typer.Argument(metavar="[USECASE_ID]", help="Needed if there are several.")
    ] = None,
    json: Json = False,
    home: Home = DEFAULT_HOME,
) -> None:
    """Does joining help us? Trains a model alone, and compares on held-out data."""
    from fedinspect.simulation import benefit
    from fedinspect.threads import limit_cores

    state = open_home(home)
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
            f"\nOn {found.held_out_images} held-out parts. What only other plants have seen does not show "
            "here."
        )
    say(found.answer)
