"""Letting plants in, and shutting them out."""

import time
from typing import Annotated

import typer

from fedinspect.cli.options import DEFAULT_HOME, Home
from fedinspect.cli.output import say
from fedinspect.cli.server.options import Plant, open_home


def invite(
    plant: Plant,
    hours: Annotated[float, typer.Option(help="How long it is valid.")] = 72,
    home: Home = DEFAULT_HOME,
) -> None:
    """Print an invite that lets one plant join."""
    from fedinspect.progress import log
    from fedinspect.server import enrolment

    state = open_home(home, create=True)
    if not state.database.setting("url"):
        log.warning("No coordinator has been started in %s. Waiting 5 s, in case it is starting.", home)
    for _ in range(50):
        if not state.database.setting("url"):
            time.sleep(0.1)
    say(enrolment.invite(state, plant, hours))


def revoke(plant: Plant, home: Home = DEFAULT_HOME) -> None:
    """Shut a plant out at once, or withdraw its invite."""
    from fedinspect.server import enrolment

    enrolment.revoke(open_home(home), plant)
    say(f"Revoked '{plant}'.")


def confirm(
    plants: Annotated[list[str], typer.Argument(help="The plants' names.")], home: Home = DEFAULT_HOME
) -> None:
    """Let plants back in after a restore."""
    from fedinspect.server import enrolment

    enrolment.confirm(open_home(home), plants)
    say(f"Confirmed {', '.join(plants)}.")
