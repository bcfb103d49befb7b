"""Putting a release in the catalog, and taking it out."""

import zipfile
from dataclasses import replace
from pathlib import Path

from fedinspect.aas.names import FILES
from fedinspect.aas.offers import Offer
from fedinspect.aas.package import read_release, write_package
from fedinspect.aas.shell import Shell
from fedinspect.aas.shipment import Shipment
from fedinspect.errors import UserError
from fedinspect.federation.signing import fingerprint
from fedinspect.progress import log
from fedinspect.server import registry
from fedinspect.server.catalog import shelf
from fedinspect.server.home import CoordinatorHome
from fedinspect.shared_models.release import GRAPH, MANIFEST, Manifest


def publish(
    home: CoordinatorHome,
    source: str | Path,
    *,
    version: int | None = None,
    is_open: bool = False,
    publisher: str | None = None,
) -> Offer:
    """Publish a use case's current release, or the release in a folder or an AASX package.

    The coordinator signs whatever it publishes. `publisher` is a fingerprint that it must bear already.
    """
    if isinstance(source, Path) and version:
        raise UserError("--version goes with a use case's id, not with a folder or a file.")
    folder = source if isinstance(source, Path) else _released(home, source, version)
    shipment = read_release(folder, publisher)
    if registry.is_held(home, shipment.name):
        raise UserError(
            f"{shipment.name} was held back, so it cannot be published. 'server releases' says why."
        )
    if is_open:
        _require_open_detector(home, shipment)
    if (
        isinstance(source, Path)
        and not publisher
        and shipment.head.publisher != fingerprint(home.signer.public)
    ):
        log.info(
            "%s was signed by %s; this coordinator now vouches for it.",
            source,
            shipment.head.publisher or "nobody",
        )
    manifest = shipment.head.files[MANIFEST]
    sealed = Shipment(
        replace(shipment.head, files={MANIFEST: manifest, **registry.seal(home, manifest)}), shipment.parts
    )
    shell = Shell.of(sealed.head)
    write_package(sealed, shell, shelf.package_file(home, sealed.name))
    return shelf.enter(home, shell.environment, is_open=is_open)


def _require_open_detector(home: CoordinatorHome, shipment: Shipment) -> None:
    """An anomaly release holds its detector, which is a release with terms of its own."""
    from fedinspect.shared_models.anomaly.regions import PARTS

    if not (graph := shipment.head.manifest.parts.get(PARTS[1])):
        return
    for offer, is_open in shelf.offers(home).items():
        if is_open and offer.task == "detection":
            with zipfile.ZipFile(shelf.package_file(home, offer.release)) as package:
                manifest = Manifest.from_bytes(package.read(FILES[1:] + MANIFEST), offer.release)
            if manifest.parts.get(GRAPH) == graph:
                return
    raise UserError(
        f"{shipment.name} holds the weights of its detector, which is not published as open. "
        "Publish that with --open first, or leave --open out."
    )


def _released(home: CoordinatorHome, usecase: str, version: int | None) -> Path:
    if version and registry.is_released(home, usecase, version):
        return home.release_folder(usecase, version)
    if not version and (current := registry.current(home, usecase)):
        return current.folder
    raise UserError(
        f"'{usecase}' has no {f'released version {version}' if version else 'release'} here, and is no "
        "folder or file. 'fedinspect server releases' lists the releases."
    )


def unpublish(home: CoordinatorHome, name: str) -> list[str]:
    """Take one release out of the catalog, or all of a use case's. Customers keep what they have."""
    releases = [offer.release for offer in shelf.require_offers(home, name)]
    shelf.remove(home, releases)
    return releases
