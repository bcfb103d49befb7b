"""AASX packages: a release with its shell and its plot in one file."""

import re
import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from basyx.aas.adapter import aasx
from pyecma376_2.package_model import (
    RELATIONSHIP_TYPE_CORE_PROPERTIES,
    RELATIONSHIP_TYPE_THUMBNAIL,
    OPCRelationship,
    OPCTargetMode,
)
from pyecma376_2.zip_package import ZipPackageReader, ZipPackageWriter

from fedinspect.aas.names import FILES, PLOT, media_type
from fedinspect.aas.shell import Shell, from_json, from_xml, to_json, to_xml
from fedinspect.aas.shipment import Head, Read, Shipment
from fedinspect.errors import UserError
from fedinspect.federation.signing import parse_fingerprint
from fedinspect.files import replacing, write_file
from fedinspect.shared_models.release import MANIFEST

_ORIGIN = "/aasx/aasx-origin"
_MOST_MEMBERS = 100
_LARGEST_DOCUMENT = 16 << 20
_SAFE_NAME = re.compile(r"\[Content_Types\]\.xml|(?!.*(^|/)\.+(/|$))[\w.-]+(/[\w.-]+)*/?", re.ASCII)
_PLUMBING = re.compile(r"/\[Content_Types\]\.xml|(/.+)?/_rels/[^/]*\.rels")


class _SteadyWriter(ZipPackageWriter):
    """Neither the clock, the system nor zlib's version shows in its bytes. Weights hardly compress."""

    def create_item(self, name: str, content_type: str) -> Any:
        member = zipfile.ZipInfo(name[1:])
        member.create_system = 3
        return self.open(member, "w")

    def add(self, name: str, content: bytes, media: str) -> None:
        with self.open_part(name, media) as part:
            part.write(content)

    def relate(self, source: str, *targets: tuple[str, str]) -> None:
        self.write_relationships(
            [OPCRelationship(f"r{n}", *target, OPCTargetMode.INTERNAL) for n, target in enumerate(targets)],
            source,
        )


def write_package(shipment: Shipment, shell: Shell, file: Path, *, xml_inside: bool = False) -> None:
    document = "/aasx/data.xml" if xml_inside else "/aasx/data.json"
    files = {**shipment.files, PLOT: shell.plot}
    with replacing(file) as scratch, _SteadyWriter(scratch) as writer:
        writer.relate(
            "/", (aasx.RELATIONSHIP_TYPE_AASX_ORIGIN, _ORIGIN), (RELATIONSHIP_TYPE_THUMBNAIL, FILES + PLOT)
        )
        writer.add(_ORIGIN, b"", "text/plain")
        writer.relate(_ORIGIN, (aasx.RELATIONSHIP_TYPE_AAS_SPEC, document))
        if xml_inside:
            writer.add(document, to_xml(shell.environment), "application/xml")
        else:
            writer.add(document, to_json(shell.environment), "application/json")
        writer.relate(document, *((aasx.RELATIONSHIP_TYPE_AAS_SUPL, FILES + name) for name in files))
        for name, content in files.items():
            writer.add(FILES + name, content, media_type(name))


def export(release: Path, out: Path, *, xml_inside: bool = False) -> None:
    """Write a release's shell as `.json` or `.xml`, or with the release itself as `.aasx`."""
    if (suffix := out.suffix.lower()) not in (".aasx", ".json", ".xml"):
        raise UserError(f"--out must end in .aasx, .json or .xml, unlike {out}.")
    if (out.parent / MANIFEST).exists():
        raise UserError(f"{out} is inside a release, which never changes. Choose another --out.")
    shipment = read_release(release)
    shell = Shell.of(shipment.head)
    if suffix == ".aasx":
        write_package(shipment, shell, out, xml_inside=xml_inside)
    else:
        write_file(out, (to_json if suffix == ".json" else to_xml)(shell.environment))


def read_release(source: Path, publisher: str | None = None) -> Shipment:
    """Read a release's folder or package, and refuse one that was changed or is not that publisher's."""
    if not source.exists():
        raise UserError(f"{source} does not exist.")
    publisher = parse_fingerprint(publisher) if publisher else None
    return _read_package(source, publisher) if source.is_file() else Shipment.of_folder(source, publisher)


def _read_package(file: Path, publisher: str | None) -> Shipment:
    """The release is what is signed, and all that is used. The shell beside it must tell the truth of it."""
    with _opened(file) as package:
        read = _reader(package)
        shipment = Shipment.read(Head.read(read, file, publisher), read, file)
        (origin,) = _related(package, "/", aasx.RELATIONSHIP_TYPE_AASX_ORIGIN)
        (document,) = _related(package, origin, aasx.RELATIONSHIP_TYPE_AAS_SPEC)
        properties = _related(package, "/", RELATIONSHIP_TYPE_CORE_PROPERTIES)
        expected = {origin, document, *properties, *(FILES + name for name in (*shipment.files, PLOT))}
        for name in package.list_items():
            if name not in expected and not _PLUMBING.fullmatch(name):
                raise UserError(f"Refused {file}: {name} does not belong to its release.")
        parse = from_xml if document.lower().endswith(".xml") else from_json
        with package.open_part(document) as content:
            found = Shell(parse(content.read(_LARGEST_DOCUMENT)), read(PLOT, _LARGEST_DOCUMENT) or b"")
        if not Shell.of(shipment.head).bears_out(found):
            raise UserError(
                f"Refused {file}: its shell was changed, or is in a newer format. Get it again, or upgrade."
            )
    return shipment


def _related(package: ZipPackageReader, source: str, kind: str) -> list[str]:
    """Some tools still write the relationships' names as version 2 had them, with "www"."""
    parts = package.get_related_parts_by_type(source)
    return [*parts[kind], *parts[kind.replace("://", "://www.")]]


@contextmanager
def _opened(file: Path) -> Iterator[ZipPackageReader]:
    try:
        with file.open("rb") as stream:
            _vet_members(stream, file)
            with ZipPackageReader(stream) as package:
                yield package
    except (
        zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, SyntaxError, LookupError,
        ValueError, TypeError, AttributeError,
    ) as error:  # fmt: skip
        raise UserError(
            f"{file} is damaged, or not an AASX package from 'fedinspect aas export': {str(error)[:200]}"
        ) from error


def _vet_members(stream: IO[bytes], file: Path) -> None:
    """Nothing here is ever unpacked by its name; but another tool might, so such a package is refused."""
    with zipfile.ZipFile(stream) as archive:
        members = archive.infolist()
    if len(members) > _MOST_MEMBERS:
        raise UserError(f"Refused {file}: it holds more than the limit of {_MOST_MEMBERS} files.")
    if len({member.filename.lower() for member in members}) < len(members):
        raise UserError(f"Refused {file}: it holds two files of one name.")
    for member in members:
        name = member.orig_filename
        if not _SAFE_NAME.fullmatch(name) or stat.S_ISLNK(member.external_attr >> 16):
            raise UserError(
                f"Refused {file}: {name!r:.100} is a link, or not a plain path inside the package."
            )
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others unpack unbounded
            raise UserError(f"Refused {file}: {name} is compressed in a way that AASX does not allow.")
        is_attachment = f"/{name}".startswith(FILES) and name.endswith((".safetensors", ".onnx"))
        if member.file_size > _LARGEST_DOCUMENT and not is_attachment:
            raise UserError(
                f"Refused {file}: {name} is larger than the limit of {_LARGEST_DOCUMENT >> 20} MB."
            )


def _reader(package: zipfile.ZipFile) -> Read:
    def read(name: str, most_bytes: int) -> bytes | None:
        member = package.NameToInfo.get(FILES[1:] + name)
        if member is None or member.file_size > most_bytes:
            return None
        with package.open(member) as content:
            return content.read(member.file_size)

    return read
