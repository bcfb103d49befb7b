"""The customer's commands."""

import os
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedinspect.cli import aas
from fedinspect.cli.options import DEFAULT_HOME, ClassMap, Home, Json, UseCaseId, command_group, renames
from fedinspect.cli.output import say, say_json, say_table
from fedinspect.errors import UserError

if TYPE_CHECKING:
    from fedinspect.client.market.home import MarketHome
    from fedinspect.client.market.search import Found

market = command_group("Find a model in a catalog, install it and keep it up to date.")

Url = Annotated[str, typer.Argument(help="A coordinator's address, or any AAS repository's.")]
_PUBLISHER = typer.Option(
    metavar="FINGERPRINT", help="Of the key whose releases you trust; from its operator."
)
Token = Annotated[
    str | None, typer.Option(envvar="FEDINSPECT_CATALOG_TOKEN", help="For weights that are not open.")
]
Ca = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="The CA of a catalog that is not the publisher's own."),
]
Version = Annotated[int | None, typer.Option(min=1, help="[default: the newest]")]
Image = Annotated[
    str | None, typer.Option(help="Run it as a container of this image. [default: no container]")
]
Port = Annotated[
    int | None, typer.Option(min=1, max=65535, help="On loopback. [default: as last time, or 8080]")
]


def add_to(app: typer.Typer) -> None:
    app.add_typer(aas.app, name="aas")
    app.add_typer(market, name="market")


def _open(root: Path, *, create: bool = False) -> "MarketHome":
    from fedinspect.client.market.home import MarketHome

    return MarketHome.open(root, create=create)


@market.command()
def search(
    url: Url,
    task: Annotated[str | None, typer.Option(help="detection, anomaly, seam or process.")] = None,
    classes: Annotated[str, typer.Option(metavar="A,B", help="Classes or features that it must know.")] = "",
    data: Annotated[
        Path | None, typer.Option(help="Your data, to see which models fit. It stays here.")
    ] = None,
    map: ClassMap = None,
    all_versions: Annotated[bool, typer.Option("--all", help="Older releases too.")] = False,
    publisher: Annotated[str | None, _PUBLISHER] = None,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """List the models that a catalog offers."""
    from fedinspect.client.market.search import search

    wanted = [name for name in classes.split(",") if name.strip()]
    found = search(
        url, task=task, classes=wanted, data=data, renames=renames(map), all_versions=all_versions,
        publisher=publisher, ca=ca,
    )  # fmt: skip
    if json:
        say_json(
            [each.offer.model_dump(mode="json") | (vars(each.fit) if each.fit else {}) for each in found]
        )
    elif found:
        header = ("use case", "version", "task", "score", "plants", "publisher")
        say_table(
            (*header, "fits your data" if data else "classes or features"), [_row(each) for each in found]
        )
    else:
        say("Nothing matches." if task or wanted or publisher else "The catalog offers nothing.")


def _row(found: "Found") -> list[object]:
    from fedinspect.aas.offers import Offer

    offer, fit = found.offer, found.fit
    about: tuple[object, ...]
    if isinstance(offer, Offer):
        score = None if offer.score is None else f"{offer.score:.3f} {offer.metric}"
        about = (offer.usecase, offer.version, offer.task, score, offer.plants, offer.publisher)
        known = ", ".join(offer.classes or offer.features)
    else:
        about = (offer.product[:80], None, None, None, None, "another maker; not installable")
        known = ", ".join(offer.classes)
    last = f"{'Yes' if fit.fits else 'No'}. {fit.reason}" if fit else known[:79] + "…" * (len(known) > 79)
    return [cell and " ".join(str(cell).split()) for cell in (*about, last)]


@market.command()
def install(
    source: Annotated[str, typer.Argument(metavar="URL", help="A catalog's address, or an .aasx file.")],
    usecase: Annotated[
        str | None, typer.Argument(metavar="[USECASE_ID]", help="Not needed with a file.")
    ] = None,
    publisher: Annotated[str | None, _PUBLISHER] = None,
    token: Token = None,
    version: Version = None,
    image: Image = None,
    port: Port = None,
    no_start: Annotated[bool, typer.Option("--no-start", help="Only fetch and verify it.")] = False,
    ca: Ca = None,
    home: Home = DEFAULT_HOME,
) -> None:
    """Fetch a model, verify it and run its service: in a container, or else here until it is stopped."""
    from fedinspect.client.market import installing

    is_file = "://" not in source and (os.path.exists(source) or source.lower().endswith(".aasx"))  # noqa: PTH110
    state = _open(home, create=True)
    taken = installing.install(
        state,
        Path(source) if is_file else source,
        usecase,
        publisher=publisher,
        token=token,
        ca=ca,
        version=version,
    )
    usecase = taken.release.manifest.usecase["id"]
    signer = state.install(usecase).publisher
    say(f"Installed {taken.release.name}, signed by {signer}, as {state.current(usecase)}")
    if not no_start and (image or port or not _report_service(state, usecase, taken.release.name)):
        run(usecase, image, port, home)


@market.command()
def run(usecase: UseCaseId, image: Image = None, port: Port = None, home: Home = DEFAULT_HOME) -> None:
    """Run an installed model's service, with no catalog."""
    from fedinspect.client.market import service

    state = _open(home)
    if not image:
        command = service.prepare_local(state, usecase, port=port)
        if sys.platform == "win32":  # where exec returns at once, and leaves the new process behind
            raise typer.Exit(subprocess.call(command))  # noqa: S603
        os.execv(command[0], command)  # noqa: S606
    started = service.start_container(state, usecase, image, port=port)
    say(f"The container {started.container} is running. Try it:")
    say(
        f"  curl --cacert {service.authority_file(state, usecase)} --oauth2-bearer {started.token} "
        f"--data-binary @PART https://localhost:{started.port}/v1/inspect"
    )


def _report_service(state: "MarketHome", usecase: str, release: str) -> bool:
    """Say that the service has taken a release up, and tell whether one is running."""
    from fedinspect.client.market import service

    if not (station := service.await_release(state, usecase, release)):
        return False
    if station["release"] != release:
        raise UserError(
            f"The service has not taken {release} up, and goes on with {station['release']}. See its log."
        )
    say(f"The running service now inspects with {release}.")
    return True


@market.command()
def update(
    usecase: Annotated[
        str | None, typer.Argument(metavar="[USECASE_ID]", help="[default: all from a catalog]")
    ] = None,
    file: Annotated[Path | None, typer.Option(exists=True, help="Take it from an .aasx file.")] = None,
    # Not from the variable that `install` reads: that may hold the token of another catalog.
    token: Annotated[str | None, typer.Option(help="A new token for its catalog.")] = None,
    home: Home = DEFAULT_HOME,
) -> None:
    """Fetch new weights. The running service takes them up without a stop."""
    from fedinspect.client.market import installing

    state, faults = _open(home), []
    names = [usecase] if usecase else [name for name, kept in state.installs().items() if file or kept.url]
    if not names or ((file or token) and len(names) > 1):
        raise UserError(
            f"Name the use case to update. Installed: {', '.join(state.installs()) or 'nothing'}."
        )
    for name in names:
        try:
            taken = installing.update(state, name, file=file, token=token)
            if not taken.is_new:
                say(f"{taken.release.name} is up to date.")
                continue
            say(f"Updated {taken.before} to {taken.release.name} ({taken.fetched_bytes / 1e6:.3g} MB).")
            if not _report_service(state, name, taken.release.name):
                say(f"Its service is not running. 'fedinspect market run {name}' starts it.")
        except UserError as error:
            faults.append(str(error))
    if faults:
        raise UserError("\n".join(faults))


@market.command()
def download(
    url: Url,
    usecase: UseCaseId,
    out: Annotated[Path, typer.Option(dir_okay=False, help="The .aasx file to write.")],
    publisher: Annotated[str, _PUBLISHER],
    token: Token = None,
    version: Version = None,
    ca: Ca = None,
) -> None:
    """Write a verified release as one file, to carry to a machine with no network."""
    from fedinspect.client.market import installing

    name = installing.download(url, usecase, out, publisher=publisher, token=token, ca=ca, version=version)
    say(f"Wrote {name} to {out}.")


@market.command()
def status(json: Json = False, home: Home = DEFAULT_HOME) -> None:
    """List what is installed, and what each service is running."""
    from fedinspect.client.market import service

    rows = service.status(_open(home))
    if json:
        say_json(rows)
    else:
        columns = ("usecase", "release", "running", "port", "container", "publisher", "url")
        say_table(("use case", *columns[1:]), ([row[column] for column in columns] for row in rows))


@market.command()
def remove(usecase: UseCaseId, home: Home = DEFAULT_HOME) -> None:
    """Remove a model and its container. The verdicts that it gave stay."""
    from fedinspect.client.market import installing

    installing.remove(_open(home), usecase)
    say(f"Removed '{usecase}'.")
