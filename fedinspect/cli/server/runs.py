"""From a use case to its releases."""

from pathlib import Path
from typing import Annotated

import typer

from fedinspect.cli.options import DEFAULT_HOME, Detector, Home, Json, UseCaseFile, Weights
from fedinspect.cli.output import say, say_json, say_table
from fedinspect.cli.server.options import AnyUseCase, id_of, open_home
from fedinspect.errors import UserError
from fedinspect.times import when


def add(usecase: UseCaseFile, home: Home = DEFAULT_HOME) -> None:
    """Offer a use case to the plants, or a new version of one."""
    from fedinspect.server import usecases
    from fedinspect.shared_models.tasks import load_usecase

    loaded = load_usecase(usecase)
    if usecases.add(open_home(home, create=True), loaded):
        say(f"Added '{loaded.id}'. Plants agree to it with: fedinspect client contribute {loaded.id} DATA")
    else:
        say(f"'{loaded.id}' is unchanged.")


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

    state, name = open_home(home), id_of(usecase)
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


def cancel(usecase: AnyUseCase, home: Home = DEFAULT_HOME) -> None:
    """Stop a use case's run. 'train --resume' takes it up again."""
    from fedinspect.server import runs

    runs.cancel(open_home(home), id_of(usecase))
    say("Cancelled.")


def releases(json: Json = False, home: Home = DEFAULT_HOME) -> None:
    """List releases, and candidates that were held."""
    from fedinspect.server import registry
    from fedinspect.server.status import tally

    found = registry.releases(open_home(home))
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


def rollback(
    usecase: AnyUseCase,
    to: Annotated[
        int | None, typer.Option(min=1, help="The version. [default: the one before the current]")
    ] = None,
    home: Home = DEFAULT_HOME,
) -> None:
    """Make another release the current one."""
    from fedinspect.server import registry

    say(f"The current release is now {registry.rollback(open_home(home), id_of(usecase), to).name}.")
