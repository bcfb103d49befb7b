"""The other plants' keys."""

from dataclasses import asdict, astuple
from typing import Annotated

import typer

from fedinspect.cli.client.options import open_home
from fedinspect.cli.options import DEFAULT_HOME, Home, Json
from fedinspect.cli.output import say, say_json, say_table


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

    state = open_home(home)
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


def trust(
    plant: Annotated[str, typer.Argument(help="The other plant's name.")],
    fingerprint: Annotated[str, typer.Argument(help="As its own 'client status' shows it.")],
    home: Home = DEFAULT_HOME,
) -> None:
    """Approve another plant's key, or its new one."""
    from fedinspect.client import peers

    peers.trust(open_home(home), plant, fingerprint)
    say(f"Approved that key for '{plant}', and no other.")
