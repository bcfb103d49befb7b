"""Joining a federation, saying what to contribute, and keeping that safe."""

from typing import Annotated

import typer

from fedinspect.cli.client.options import Ca, Proxy, open_home
from fedinspect.cli.options import DEFAULT_HOME, BackupFile, ClassMap, Data, Home, UseCaseId, renames
from fedinspect.cli.output import say


def join(
    invite: Annotated[str, typer.Argument(envvar="FEDINSPECT_INVITE", help="From the operator.")],
    proxy: Proxy = None,
    ca: Ca = None,
    home: Home = DEFAULT_HOME,
) -> None:
    """Enrol this plant, with a key that is made here and stays here."""
    from fedinspect.client import membership
    from fedinspect.federation.signing import fingerprint

    joined = membership.join(open_home(home, create=True), invite, proxy=proxy, ca=ca)
    say(
        f"Joined {joined.url} as '{joined.plant}'. The coordinator's signing key is "
        f"{fingerprint(joined.signer)}.\nNext: fedinspect client contribute USECASE_ID DATA"
    )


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

    state = open_home(home)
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


def withdraw(usecase: UseCaseId, home: Home = DEFAULT_HOME) -> None:
    """Stop contributing to a use case. Releases that the plant has stay."""
    from fedinspect.client import membership

    membership.withdraw(open_home(home), usecase)
    say(f"Withdrew from '{usecase}'.")


def backup(file: BackupFile, home: Home = DEFAULT_HOME) -> None:
    """Save the plant's key, agreements and releases, also while the agent runs."""
    open_home(home).backup(file)
    say(
        f"Wrote {file}. It holds the plant's private key, and no images. "
        "'line backup' saves verdicts and labels."
    )


def restore(file: BackupFile, home: Home = DEFAULT_HOME) -> None:
    """Bring a backup up in a new home."""
    from fedinspect.client.home import PlantHome

    state = PlantHome.restore(file, home)
    say(
        f"Restored plant '{state.name}'. Stop the old agent, check with 'client doctor', then start "
        "'client run'."
    )
