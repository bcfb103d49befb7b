"""Fetches releases, checks them against the key from the invite, and keeps the one before."""

import hashlib
import shutil
from collections.abc import Callable

from fedinspect.aas.shipment import Head, Shipment
from fedinspect.client.home import PlantHome
from fedinspect.errors import UserError
from fedinspect.federation.documents import MAX_DOCUMENT_BYTES, Pointer, Signed
from fedinspect.files import remove_leftovers
from fedinspect.shared_models.release import MANIFEST, SIGNATURE, SIGNING_KEY, Manifest, Release

Download = Callable[[str, int], bytes]
"""From a path at the coordinator and a limit in bytes to the content."""


def current_release(home: PlantHome, usecase: str) -> Release | None:
    kept = home.database.row("SELECT current FROM releases WHERE usecase = ?", usecase)
    return Release.open(home.release_folder(usecase, kept["current"])) if kept else None


def follow(home: PlantHome, usecase: str, signed: Signed, download: Download) -> Release | None:
    """Make the release that a pointer names the current one. Return it, unless it was already."""
    signer = home.database.setting("signer")
    pointer = Pointer.model_validate_json(signed.verified(signer, "pointer"))
    kept = home.database.row("SELECT * FROM releases WHERE usecase = ?", usecase)
    if pointer.usecase != usecase:
        raise UserError(f"Refused a release of '{pointer.usecase}' that was offered for '{usecase}'.")
    if kept and pointer.sequence == kept["sequence"]:
        return None
    if kept and pointer.sequence < kept["sequence"]:
        raise UserError(
            f"Refused an older release of '{usecase}' (sequence {pointer.sequence} after {kept['sequence']})."
        )

    place = f"/v1/releases/{usecase}/{pointer.version}"
    content, signature = (
        download(f"{place}/{MANIFEST}", MAX_DOCUMENT_BYTES),
        download(f"{place}/{SIGNATURE}", 200),
    )
    if hashlib.sha256(content).hexdigest() != pointer.manifest:
        raise UserError(f"Refused a release of '{usecase}' whose manifest was changed on the way.")
    Signed(text=content.decode(), signature=signature.decode(errors="replace")).verified(signer, "manifest")
    manifest = Manifest.from_bytes(content, f"The manifest of '{usecase}'")
    if manifest.usecase.get("id") != usecase:
        raise UserError(f"Refused a release that is not for '{usecase}'.")

    folder = home.release_folder(usecase, manifest.name)
    if not folder.exists():
        head = Head(manifest, {MANIFEST: content, SIGNATURE: signature, SIGNING_KEY: signer.encode()})
        shipment = Shipment.read(head, lambda name, size: download(f"{place}/{name}", size), manifest.name)
        remove_leftovers(folder.parent)
        Release.write(folder, manifest, shipment.files)
    previous = kept and kept["previous" if kept["current"] == manifest.name else "current"]
    home.database.run(
        "INSERT OR REPLACE INTO releases VALUES (?, ?, ?, ?)",
        usecase,
        pointer.sequence,
        manifest.name,
        previous,
    )
    for older in folder.parent.iterdir():
        if older.name not in (manifest.name, previous):
            shutil.rmtree(older, ignore_errors=True)
    return Release(folder, manifest)
