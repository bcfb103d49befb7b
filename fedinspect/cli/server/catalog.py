"""Publishing releases in the catalog, and in data spaces."""

from pathlib import Path
from typing import Annotated

import typer

from fedinspect.cli.options import DEFAULT_HOME, Home, Json
from fedinspect.cli.output import say, say_json, say_table
from fedinspect.cli.server.options import open_home

Published = Annotated[str, typer.Argument(metavar="NAME", help="A published release, or its use case's id.")]


def publish(
    source: Annotated[
        str,
        typer.Argument(metavar="USECASE", help="A use case's id or file; or a release's folder or .aasx."),
    ],
    version: Annotated[int | None, typer.Option(min=1, help="[default: the current release]")] = None,
    is_open: Annotated[
        bool, typer.Option("--open", help="Let anyone fetch the weights, with no token.")
    ] = False,
    publisher: Annotated[
        str | None,
        typer.Option(metavar="FINGERPRINT", help="Refuse a folder or file that is not signed with it."),
    ] = None,
    home: Home = DEFAULT_HOME,
) -> None:
    """Put a release in the catalog, where anyone can read its description."""
    from fedinspect.federation.signing import fingerprint
    from fedinspect.server import registry
    from fedinspect.server.catalog import publishing
    from fedinspect.shared_models.tasks import load_usecase

    state, path = open_home(home), Path(source)
    if is_usecase_file := path.suffix.lower() in (".yaml", ".yml"):
        source = load_usecase(path).id
    brought = not is_usecase_file and not registry.current(state, source) and path.exists()
    listed = publishing.publish(
        state, path if brought else source, version=version, is_open=is_open, publisher=publisher
    )
    access = (
        "open to anyone" if is_open else "for customers with a token ('fedinspect server token CUSTOMER')"
    )
    say(f"Published {listed.release}. Its weights are {access}. Customers run:")
    say(
        f"  fedinspect market install {state.database.setting('url') or 'URL'} {listed.usecase} --publisher "
        f"{fingerprint(state.signer.public)}{'' if is_open else ' --token TOKEN'}"
    )


def unpublish(name: Published, home: Home = DEFAULT_HOME) -> None:
    """Take a release out of the catalog, or all of a use case's."""
    from fedinspect.server.catalog import publishing

    say(f"Unpublished {', '.join(publishing.unpublish(open_home(home), name))}. Customers keep theirs.")


def catalog(json: Json = False, home: Home = DEFAULT_HOME) -> None:
    """List what is published, and who has a token."""
    from fedinspect.server.catalog import customers, shelf

    state = open_home(home)
    offers, holders = shelf.offers(state), customers.customers(state)
    if json:
        listed = [found.model_dump(mode="json") | {"open": is_open} for found, is_open in offers.items()]
        say_json({"offers": listed, "customers": holders})
        return
    rows = ((o.release, o.task, o.score, "open" if is_open else "token") for o, is_open in offers.items())
    say_table(("release", "task", "score", "weights"), rows)
    say()
    say_table(("customer", "use cases"), ((name, ", ".join(some) or "all") for name, some in holders.items()))


def token(
    customer: Annotated[str, typer.Argument(help="The customer's name.")],
    usecase: Annotated[
        list[str] | None,
        typer.Option(metavar="USECASE_ID", help="Only for this one. Repeatable. [default: all]"),
    ] = None,
    revoke: Annotated[bool, typer.Option("--revoke", help="End the customer's token.")] = False,
    home: Home = DEFAULT_HOME,
) -> None:
    """Print a token that lets a customer fetch published weights; its earlier one stops working."""
    from fedinspect.server.catalog import customers

    if revoke:
        customers.revoke_token(open_home(home), customer)
        say(f"Revoked the token of '{customer}'.")
    else:
        say(customers.new_token(open_home(home), customer, usecase or ()))


def offer(
    name: Published,
    edc: Annotated[str, typer.Option(metavar="URL", help="The connector's management API.")],
    api_key: Annotated[str | None, typer.Option(envvar="FEDINSPECT_EDC_KEY", help="Its key.")] = None,
    policy: Annotated[
        str | None,
        typer.Option(metavar="ID", help="One of its policies. [default: any participant may use it]"),
    ] = None,
    ca: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="The CA of its certificate.")
    ] = None,
    home: Home = DEFAULT_HOME,
) -> None:
    """Register a published release with an Eclipse Dataspace Connector. Safe to run again."""
    from fedinspect.aas.connector import VAULT_SECRET
    from fedinspect.server.catalog import offering, shelf

    state = open_home(home)
    offered, done = offering.register_offer(state, name, edc, api_key=api_key, policy=policy, ca=ca)
    say(f"Offered {offered.release}: {', '.join(f'{what} {how}' for what, how in done.items())}.")
    if not shelf.offers(state, offered.release)[offered]:
        say(f"The connector can fetch it once its vault holds 'Bearer TOKEN' as the secret '{VAULT_SECRET}'.")


def credential(
    name: Published,
    provider: Annotated[str, typer.Option(help="The operator's legal name.")],
    country: Annotated[str, typer.Option(help="Its country, such as DE.")],
    vat_id: Annotated[str, typer.Option(help="Its VAT id.")],
    terms: Annotated[Path, typer.Option(exists=True, dir_okay=False, help="The terms and conditions.")],
    terms_url: Annotated[str, typer.Option(metavar="URL", help="Where customers read that file.")],
    out: Annotated[Path, typer.Option(dir_okay=False)] = Path("service-offering.jwt"),
    home: Home = DEFAULT_HOME,
) -> None:
    """Write a signed Gaia-X service-offering credential. It is self-issued, and certifies nothing."""
    from fedinspect.aas.credential import Provider
    from fedinspect.files import write_file
    from fedinspect.server.catalog import offering

    issuer = Provider(provider, country, vat_id, terms_url, terms.read_bytes())
    write_file(out, offering.issue_credential(open_home(home), name, issuer).encode())
    say(f"Wrote {out}.")
