import hashlib
import json
import stat
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from basyx.aas import model
from basyx.aas.adapter import aasx
from hypothesis import given
from hypothesis import strategies as st
from pyecma376_2.package_model import RELATIONSHIP_TYPE_CORE_PROPERTIES

from fedinspect.aas.package import export, read_release
from fedinspect.aas.shell import Shell, to_json
from fedinspect.aas.submodels import own
from fedinspect.errors import UserError
from fedinspect.federation.signing import fingerprint
from fedinspect.server.catalog import shelf
from fedinspect.server.catalog.publishing import publish
from fedinspect.server.home import CoordinatorHome
from tests.rig.releases import light_release

STORED = Path(__file__).parents[1] / "stored"
WEIGHTS, MANIFEST = "aasx/files/weights.safetensors", "aasx/files/manifest.json"


@pytest.fixture(scope="module")
def signed(tmp_path_factory):
    """A package, and its publisher's fingerprint."""
    folder = tmp_path_factory.mktemp("signed")
    home = CoordinatorHome.open(folder, create=True)
    offer = publish(home, light_release(folder))
    return shelf.package_file(home, offer.release), fingerprint(home.signer.public)


def members(package):
    with zipfile.ZipFile(package) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def repacked(folder, files, *more):
    with zipfile.ZipFile(folder / "changed.aasx", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (*files.items(), *more):
            archive.writestr(name, content)
    return folder / "changed.aasx"


@pytest.mark.parametrize("xml_inside", [False, True])
def test_package_reads_back_as_its_release(signed, tmp_path, xml_inside):
    package, publisher = signed
    export(package, tmp_path / "again.aasx", xml_inside=xml_inside)
    assert (
        read_release(tmp_path / "again.aasx", publisher.upper()).parts["weights.safetensors"]
        == b"weights of steel 1"
    )


@pytest.mark.parametrize("write_json", [False, True])
def test_package_that_another_tool_saved_again_is_accepted(signed, tmp_path, write_json):
    objects, files = model.DictIdentifiableStore(), aasx.DictSupplementaryFileContainer()
    with aasx.AASXReader(signed[0]) as reader:
        reader.read_into(objects, files)
    with aasx.AASXWriter(tmp_path / "saved.aasx") as writer:
        shell = next(found.id for found in objects if isinstance(found, model.AssetAdministrationShell))
        writer.write_aas(shell, objects, files, write_json=write_json)
    assert read_release(tmp_path / "saved.aasx", signed[1]).name.startswith("steel-v1-")


@pytest.mark.parametrize(
    ("member", "old", "new", "cause"),
    [
        (WEIGHTS, b"steel", b"stool", "weights.safetensors is missing or was changed"),
        (MANIFEST, b"0.72", b"0.99", "changed after it was signed"),
        ("aasx/data.json", b"0.72", b"0.99", "shell was changed"),
        ("aasx/data.json", b"/aasx/files/model-card.md", b"../../outside", "shell was changed"),
        ("aasx/data.json", b"{", b"[", "damaged"),
        ("aasx/files/scores.svg", b"<rect", b"<script", "shell was changed"),
        (
            "aasx/_rels/aasx-origin.rels",
            b"/aasx/data.json",
            b"../../../outside.json",
            "damaged|does not belong",
        ),
    ],
)
def test_tampered_package_is_refused_even_with_no_pin(signed, tmp_path, member, old, new, cause):
    files = members(signed[0])
    assert old in files[member]
    with pytest.raises(UserError, match=cause):
        read_release(repacked(tmp_path, files | {member: files[member].replace(old, new)}))


def test_consistent_forgery_fails_at_the_pin(signed, tmp_path):
    forged = light_release(tmp_path, parts={"weights.safetensors": b"forged"})
    export(forged, tmp_path / "unsigned.aasx")
    other = CoordinatorHome.open(tmp_path, create=True)
    for package in (tmp_path / "unsigned.aasx", shelf.package_file(other, publish(other, forged).release)):
        with pytest.raises(UserError, match="the pinned publisher is"):
            read_release(package, signed[1])


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("../outside", "plain path"),
        ("aasx/files/../../../outside", "plain path"),
        ("/outside", "plain path"),
        ("C:/outside", "plain path"),
        ("aasx\\..\\..\\outside", "plain path"),
        ("aasx/%2e%2e/outside", "plain path"),
        ("link", "is a link"),
        (WEIGHTS, "two files of one name"),
        ("aasx/files/run-me.py", "does not belong"),
        ("aasx/huge.json", "larger than the limit"),
    ],
)
def test_package_with_a_member_that_escapes_or_is_foreign_is_refused(signed, tmp_path, name, cause):
    member = zipfile.ZipInfo(name)
    member.external_attr = (stat.S_IFLNK << 16) * (name == "link")
    package = repacked(tmp_path, members(signed[0]), (member, b" " * (17 << 20 if "huge" in name else 1)))
    with pytest.raises(UserError, match=cause):
        read_release(package)


@pytest.mark.parametrize(
    "change", [{"usecase": {"id": "../../outside"}}, {"usecase": {}}, {"created": "soon"}]
)
def test_manifest_that_would_steer_a_path_or_is_damaged_is_refused(tmp_path, change):
    file = light_release(tmp_path) / "manifest.json"
    manifest = json.loads(file.read_text())
    if change.get("usecase"):
        change = {"usecase": manifest["usecase"] | change["usecase"]}
    file.write_text(json.dumps(manifest | change))
    with pytest.raises(UserError):
        export(file.parent, tmp_path / "a.aasx")


@given(st.data())
def test_damage_anywhere_is_refused_or_harmless(signed, tmp_path_factory, data):
    content, file = bytearray(signed[0].read_bytes()), tmp_path_factory.mktemp("damaged") / "a.aasx"
    content[-data.draw(st.integers(1, 3000) | st.integers(1, len(content)))] ^= data.draw(st.integers(1, 255))
    file.write_bytes(content)
    try:
        parcel = read_release(file, signed[1])
    except UserError:
        return
    assert parcel.files == read_release(signed[0]).files


def test_package_in_the_layout_of_a_dotnet_tool_is_accepted(signed, tmp_path):
    """Relationships named as in version 2, the shell in a folder of its own, and the package's properties."""
    export(signed[0], tmp_path / "a.aasx", xml_inside=True)
    properties = "package/services/metadata/core-properties/1f0c.psmdcp"
    link = f'<Relationship Id="p" Type="{RELATIONSHIP_TYPE_CORE_PROPERTIES}" Target="/{properties}"/>'
    moves = {"aasx/data.xml": "aasx/m/m.aas.xml", "aasx/_rels/data.xml.rels": "aasx/m/_rels/m.aas.xml.rels"}
    files = {properties: b"<coreProperties/>"}
    for name, content in members(tmp_path / "a.aasx").items():
        if not name.startswith("aasx/files/"):
            content = content.replace(b"admin-shell.io/aasx/", b"www.admin-shell.io/aasx/")
            content = content.replace(b"aasx/data.xml", b"aasx/m/m.aas.xml")
        files[moves.get(name, name)] = content
    files["_rels/.rels"] = files["_rels/.rels"].replace(
        b"</Relationships>", f"{link}</Relationships>".encode()
    )
    assert read_release(repacked(tmp_path, files), signed[1]).files == read_release(signed[0]).files


def test_member_that_would_unpack_without_a_bound_is_refused(signed, tmp_path):
    files, member = members(signed[0]), zipfile.ZipInfo(WEIGHTS)
    member.compress_type = zipfile.ZIP_BZIP2
    weights = files.pop(WEIGHTS)
    with pytest.raises(UserError, match="compressed in a way"):
        read_release(repacked(tmp_path, files, (member, weights)))


def test_manifest_that_is_nested_without_end_is_refused(tmp_path):
    (tmp_path / "manifest.json").write_text("[" * 100_000)
    with pytest.raises(UserError, match="damaged"):
        read_release(tmp_path)


def test_shells_keep_their_bytes_until_their_format_rises(tmp_path):
    """To reword a shell, raise `SHELL_FORMAT`, and add a sample and a digest for the new format."""
    stored = STORED / f"package-{own.SHELL_FORMAT}.aasx"
    export(stored, tmp_path / "a.aasx")
    assert members(tmp_path / "a.aasx") == members(stored)
    head, digest = read_release(stored).head, hashlib.sha256()
    for task in ("anomaly", "seam", "process"):
        manifest = head.manifest.model_copy(update={"usecase": {"id": "parts", "task": task}})
        digest.update(to_json(Shell.of(replace(head, manifest=manifest)).environment))
    assert digest.hexdigest()[:16] == {1: "ae10318936ff5d42"}[own.SHELL_FORMAT]


@pytest.mark.parametrize("stored", sorted(STORED.glob("package-*.aasx")), ids=lambda file: file.stem)
def test_version_with_other_wording_opens_an_old_package_and_still_checks_it(stored, tmp_path, monkeypatch):
    monkeypatch.setattr(own, "SHELL_FORMAT", own.SHELL_FORMAT + 1)
    monkeypatch.setattr(own, "_LIMITS", "Said in other words.")
    parcel, files = read_release(stored), members(stored)
    weights = parcel.head.manifest.parts["weights.safetensors"].sha256.encode()
    name = next(iter(parcel.head.manifest.usecase["classes"])).encode()
    for old, new in ((weights, b"0" * 64), (name, b"other"), (b"/aasx/files/model-card.md", b"../out")):
        changed = {"aasx/data.json": files["aasx/data.json"].replace(old, new)}
        with pytest.raises(UserError, match="shell was changed"):
            read_release(repacked(tmp_path, files | changed))
