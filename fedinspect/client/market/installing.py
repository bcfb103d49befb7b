"""Brings a release in from a catalog or a file, checked against the pinned publisher."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

from filelock import FileLock

from fedinspect.aas.offers import Offer, newest_first
from fedinspect.aas.shipment import Head, Read, Shipment, folder_reader
from fedinspect.client.market.catalog import Catalog
from fedinspect.client.market.home import CURRENT, Install, MarketHome
from fedinspect.errors import UserError
from fedinspect.federation.signing import parse_fingerprint
from fedinspect.files import remove_leftovers, replacing
from fedinspect.progress import log
from fedinspect.shared_models.release import Manifest, Part, Release


@dataclass(frozen=True)
class Taken:
    release: Release
    before: str | None
    """The name of the release that was current until now."""
    fetched_bytes: int

    @property
    def is_new(self) -> bool:
        return self.release.name != self.before


def install(
    home: MarketHome,
    source: str | Path,
    usecase: str | None = None,
    *,
    publisher: str | None = None,
    token: str | None = None,
    ca: Path | None = None,
    version: int | None = None,
) -> Taken:
    """Install from a catalog's address, or from a package or a folder. The publisher stays pinned.

    Only `version` goes back to a release that is older than the installed one.
    """
    earlier = home.installs().get(usecase or "")
    if not (pinned := parse_fingerprint(publisher) if publisher else earlier and earlier.publisher):
        raise UserError(
            "Say whose releases you trust, with --publisher FINGERPRINT. The catalog's page shows it; have "
            "the operator confirm it."
        )
    if isinstance(source, Path):
        return _from_file(home, source, usecase, pinned, version)
    if not usecase:
        raise UserError("Name the use case after the address. 'fedinspect market search' lists them.")
    if earlier and earlier.url == source:
        token, ca = token or earlier.token, ca or earlier.ca
    with _from_catalog(source, usecase, pinned, token, ca, version) as (head, read, _):
        wanted = Install(usecase=usecase, publisher=pinned, url=source, token=token, ca=ca and ca.absolute())
        return _take(home, wanted, head, read, source, may_go_back=bool(version))


def update(home: MarketHome, usecase: str, *, file: Path | None = None, token: str | None = None) -> Taken:
    """Take the newest release, fetching only the parts that differ. A running service then takes it up."""
    kept = home.install(usecase)
    if file:
        return _from_file(home, file, usecase, kept.publisher, None)
    if not kept.url:
        raise UserError(f"'{usecase}' came from a file. Give the new one with --file.")
    kept = kept.model_copy(update={"token": token or kept.token})
    url = str(kept.url)
    with _from_catalog(url, usecase, kept.publisher, kept.token, kept.ca, None) as (head, read, offers):
        now = installed(home, usecase)
        if now and _age(head.manifest) < _age(now.manifest) and now.name not in {o.release for o in offers}:
            raise UserError(
                f"{now.name} is no longer offered, and stays in use. To go back, run: "
                f"fedinspect market install {url} {usecase} --version {head.manifest.version}"
            )
        return _take(home, kept, head, read, url, may_go_back=False)


def download(
    url: str,
    usecase: str,
    out: Path,
    *,
    publisher: str,
    token: str | None = None,
    ca: Path | None = None,
    version: int | None = None,
) -> str:
    """Write a release as an AASX package, to carry to a machine with no network. Return its name."""
    from fedinspect.aas.package import write_package
    from fedinspect.aas.shell import Shell

    with _from_catalog(url, usecase, parse_fingerprint(publisher), token, ca, version) as (head, read, _):
        write_package(Shipment.read(head, read, url), Shell.of(head), out)
    return head.manifest.name


def remove(home: MarketHome, usecase: str) -> None:
    """Forget a model and its publisher, and remove its container. The service's verdicts stay."""
    if (service := home.install(usecase).service) and service.container:
        from fedinspect.client.market.service import remove_container

        remove_container(home, service.container)
    shutil.rmtree(home.model_folder(usecase), ignore_errors=True)
    home.database.run("DELETE FROM installs WHERE usecase = ?", usecase)


def installed(home: MarketHome, usecase: str) -> Release | None:
    return Release.open(home.current(usecase).resolve()) if home.current(usecase).exists() else None


@contextmanager
def _from_catalog(
    url: str, usecase: str, publisher: str, token: str | None, ca: Path | None, version: int | None
) -> Iterator[tuple[Head, Read, list[Offer]]]:
    with closing(Catalog(url, publisher=publisher, token=token, ca=ca)) as catalog:
        offers = newest_first(offer for offer in catalog.offers() if offer.usecase == usecase)
        if not offers:
            raise UserError(
                f"{url} does not offer '{usecase}'. 'fedinspect market search' lists what it does."
            )
        theirs = [offer for offer in offers if offer.publisher == publisher] or offers[:1]
        if not (offer := next((offer for offer in theirs if version in (None, offer.version)), None)):
            raise UserError(
                f"'{usecase}' is offered in the versions {', '.join(str(o.version) for o in theirs)} only."
            )
        read = partial(catalog.file, offer)
        head = Head.read(read, offer.release, publisher)
        signed = head.manifest
        if (signed.name, signed.usecase["id"], signed.version) != (offer.release, usecase, offer.version):
            raise UserError(
                f"Refused {signed.name}, which {url} passed off as {offer.release} of '{usecase}'."
            )
        yield head, read, theirs


def _from_file(
    home: MarketHome, file: Path, usecase: str | None, publisher: str, version: int | None
) -> Taken:
    from fedinspect.aas.package import read_release

    shipment = read_release(file, publisher)
    manifest, found = shipment.head.manifest, shipment.head.manifest.usecase["id"]
    if usecase not in (None, found) or version not in (None, manifest.version):
        raise UserError(f"{file} holds {manifest.name}, which is not the one that you named.")
    earlier = home.installs().get(found) or Install(usecase=found, publisher=publisher)
    wanted = earlier.model_copy(update={"publisher": publisher})
    return _take(
        home, wanted, shipment.head, lambda name, _: shipment.parts.get(name), file, may_go_back=bool(version)
    )


def _age(manifest: Manifest) -> tuple[int, float]:
    return manifest.version, datetime.fromisoformat(manifest.created).timestamp()


def _take(
    home: MarketHome, wanted: Install, head: Head, read: Read, source: object, *, may_go_back: bool
) -> Taken:
    """The link moves last, so a failure at any point leaves the installed release as it was."""
    usecase, manifest = wanted.usecase, head.manifest
    with FileLock(home.folder / "installing.lock"):
        earlier, now = home.installs().get(usecase), installed(home, usecase)
        if earlier and earlier.publisher != wanted.publisher:
            raise UserError(
                f"'{usecase}' is pinned to the publisher {earlier.publisher}. To change that, first run: "
                f"fedinspect market remove {usecase}"
            )
        if now and not may_go_back and _age(manifest) < _age(now.manifest):
            raise UserError(
                f"{manifest.name} is older than the installed {now.name}. To go back to it, install it with "
                f"--version {manifest.version}."
            )
        release, fetched = _write(home.model_folder(usecase), head, read, source)
        home.keep(wanted.model_copy(update={"service": earlier and earlier.service}))
        if not now or now.name != release.name:
            _link(home.current(usecase), release.folder)
            for other in release.folder.parent.iterdir():
                if other.name not in (CURRENT, release.name, now and now.name):
                    shutil.rmtree(other, ignore_errors=True)
    return Taken(release, now.name if now else None, fetched)


def _link(link: Path, folder: Path) -> None:
    if sys.platform == "win32":  # a symbolic link needs special rights there, and cannot be replaced
        from _winapi import CreateJunction

        link.unlink(missing_ok=True)
        CreateJunction(str(folder), str(link))
    else:
        with replacing(link, durable=False) as scratch:
            scratch.symlink_to(folder.name)


def _write(models: Path, head: Head, read: Read, source: object) -> tuple[Release, int]:
    """Return the release, and how many bytes of it were not on this machine yet."""
    folder, parts, fetched = models / head.manifest.name, head.manifest.parts, []
    at_hand = [folder_reader(other) for other in (folder, *models.glob("[!.]*"))]

    def reuse(name: str, most_bytes: int) -> bytes | None:
        for kept in at_hand:
            if (content := kept(name, most_bytes)) is not None and Part.of(content) == parts[name]:
                return content
        fetched.append(parts[name].size)
        return read(name, most_bytes)

    shipment = Shipment.read(head, reuse, source)
    if folder.exists() and any(at_hand[0](name, len(own)) != own for name, own in shipment.files.items()):
        log.warning("%s differs from what was signed, and is written again.", folder)
        shutil.rmtree(folder)
    if not folder.exists():
        remove_leftovers(models)
        Release.write(folder, head.manifest, shipment.files)
        # A container reads them as another user. The home above them is still its owner's alone.
        for path in (models, folder, *folder.iterdir()):
            path.chmod(0o755 if path.is_dir() else 0o644)
    return Release(folder, head.manifest), sum(fetched)
