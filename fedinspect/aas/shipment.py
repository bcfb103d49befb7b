"""A release on its way between parties, checked alike whether from a folder, a package or a catalog."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

from fedinspect.errors import UserError
from fedinspect.federation.documents import MAX_DOCUMENT_BYTES
from fedinspect.federation.signing import fingerprint, is_signed
from fedinspect.shared_models.release import MANIFEST, SIGNATURE, SIGNING_KEY, Manifest, Part, Release
from fedinspect.shared_models.tasks import parse_usecase

MAX_RELEASE_BYTES = 2 << 30
_SEAL_BYTES = 200

Read = Callable[[str, int], bytes | None]
"""From a file's name and a limit in bytes to its content; None if there is no such file."""


@dataclass(frozen=True)
class Head:
    """A manifest, and who vouches for it."""

    manifest: Manifest
    files: Mapping[str, bytes]
    """The manifest's bytes and, if it is signed, the signature and the key."""

    @property
    def publisher(self) -> str | None:
        key = self.files.get(SIGNING_KEY)
        return fingerprint(key.decode()) if key else None

    @classmethod
    def read(cls, read: Read, source: object, publisher: str | None = None) -> Self:
        """Check the signature if there is one. With a publisher's fingerprint, insist on that one's."""
        if not (content := read(MANIFEST, MAX_DOCUMENT_BYTES)):
            raise UserError(f"{source} holds no fedinspect release: it has no {MANIFEST}.")
        files, signer = {MANIFEST: content}, None
        if key := read(SIGNING_KEY, _SEAL_BYTES):
            signature = read(SIGNATURE, _SEAL_BYTES) or b""
            if not is_signed(key.decode("latin-1"), "manifest", content, signature.decode("latin-1")):
                raise UserError(f"Refused {source}: its manifest was changed after it was signed.")
            files |= {SIGNATURE: signature, SIGNING_KEY: key}
            signer = fingerprint(key.decode())
        if publisher and signer != publisher:
            found = f"by {signer}" if signer else "by nobody ('fedinspect server publish' signs a release)"
            raise UserError(
                f"Refused {source}: the pinned publisher is {publisher}, but it is signed {found}."
            )
        manifest = Manifest.from_bytes(content, f"The manifest of {source}")
        parse_usecase(manifest.usecase, f"The use case of {source}")  # its id becomes part of a path
        if not manifest.parts or MANIFEST in manifest.parts or not _is_moment(manifest.created):
            raise UserError(f"The manifest of {source} is damaged. Copy the release again.")
        if sum(part.size for part in manifest.parts.values()) > MAX_RELEASE_BYTES:
            raise UserError(f"{source} is larger than the limit of {MAX_RELEASE_BYTES >> 30} GB.")
        return cls(manifest, files)


@dataclass(frozen=True)
class Shipment:
    head: Head
    parts: Mapping[str, bytes]

    @property
    def name(self) -> str:
        return self.head.manifest.name

    @property
    def files(self) -> dict[str, bytes]:
        return {**self.head.files, **self.parts}

    @classmethod
    def read(cls, head: Head, read: Read, source: object) -> Self:
        parts = {}
        for name, part in head.manifest.parts.items():
            if (content := read(name, part.size)) is None or Part.of(content) != part:
                raise UserError(f"Refused {source}: its {name} is missing or was changed. Get it again.")
            if name.endswith(".onnx"):
                from fedinspect.shared_models.runtime import vet_graph

                vet_graph(content)
            parts[name] = content
        return cls(head, parts)

    @classmethod
    def of_folder(cls, folder: Path, publisher: str | None = None) -> Self:
        read = folder_reader(Release.open(folder).folder)
        return cls.read(Head.read(read, folder, publisher), read, folder)


def _is_moment(text: str) -> bool:
    try:
        return datetime.fromisoformat(text).tzinfo is not None
    except ValueError:
        return False


def folder_reader(folder: Path) -> Read:
    def read(name: str, most_bytes: int) -> bytes | None:
        file = folder / name
        return file.read_bytes() if file.is_file() and file.stat().st_size <= most_bytes else None

    return read
