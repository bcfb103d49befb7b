import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from fedinspect.aas.names import file_element, in_url, submodel_id
from fedinspect.aas.package import read_release
from fedinspect.aas.shell import Shell
from fedinspect.api import UserError, catalog, market
from fedinspect.client.market import service
from fedinspect.client.market.home import Service
from fedinspect.datasets.scenes.cabins import CLASSES
from fedinspect.datasets.scenes.seams import write_seams
from fedinspect.federation.signing import fingerprint
from fedinspect.server.catalog import shelf
from fedinspect.web.outbound import address
from tests.rig.federation import command
from tests.rig.releases import light_release

STRANGER = "0123:4567:89ab:cdef:0123"


@pytest.fixture(scope="module")
def shop(idle):
    idle.url, idle.publisher = idle.home.database.setting("url"), fingerprint(idle.home.signer.public)

    def publish(name, version=1, is_open=True, **settings):
        offer = catalog.publish(
            idle.home, light_release(idle.folder, name, version, **settings), is_open=is_open
        )
        return shelf.package_file(idle.home, offer.release)

    idle.publish = publish
    return idle


@pytest.fixture
def home(tmp_path):
    return market.Home.open(tmp_path, create=True)


@pytest.fixture
def mirror():
    """Another maker's repository: plain HTTP, two submodels a page, and no filter that it understands."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            server.tokens.add(self.headers["authorization"])
            query, body = parse_qs(url.query), server.files.get(url.path)
            if url.path == "/aas/submodels" and "semanticId" not in query:
                start = int(query.get("cursor", [0])[0])
                paging = {"cursor": str(start + 2)} if start + 2 < len(server.submodels) else {}
                body = json.dumps(
                    {"paging_metadata": paging, "result": server.submodels[start : start + 2]}
                ).encode()
            self.send_response(400 if "semanticId" in query else 404 if body is None else 200)
            self.end_headers()
            self.wfile.write(body or b"")

    def upload(package, files_of=None, **changed):
        parcel = read_release(package)
        server.submodels += Shell.of(parcel.head).environment["submodels"]
        place = f"/aas/submodels/{in_url(submodel_id(parcel.name, 'Federation'))}/submodel-elements/Files"
        for name, content in (read_release(files_of or package).files | changed).items():
            server.files[f"{place}.{file_element(name)}/attachment"] = content

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.upload = f"http://127.0.0.1:{server.server_port}/aas", upload
        server.submodels, server.files = [{"id": "urn:other", "modelType": "Submodel"}, None], {}
        server.tokens = set()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_search_filters_and_says_why_data_does_not_fit(shop, cabins, tmp_path):
    shop.publish("s-cabins", classes=[*CLASSES, "dent"])
    shop.publish("s-steel")
    shop.publish("s-steel", 2)
    shop.publish("s-seams", task="seam")
    shop.publish("s-screws", task="anomaly")

    def found(url=shop.url, **filters):
        offers = market.search(url, publisher=shop.publisher, **filters)
        return {
            f"{f.offer.usecase} {f.offer.version}": f.fit for f in offers if f.offer.usecase.startswith("s-")
        }

    assert list(found(task="Detection")) == ["s-cabins 1", "s-steel 2"]
    assert list(found(f"{shop.url}/catalog", classes=["Rolled-in Scale"], all_versions=True)) == [
        "s-steel 2",
        "s-steel 1",
    ]
    assert found(f"{shop.url}/api/v3.0/", classes=["patches", "dent"]) == {}

    fits = found(data=cabins / "test")
    assert [name for name, fit in fits.items() if fit.fits] == ["s-cabins 1"] == list(fits)[:1]
    assert CLASSES[0] in fits["s-steel 2"].reason
    assert "also dent" in fits["s-cabins 1"].reason
    assert found(data=cabins / "test", renames={CLASSES[0]: "patches", CLASSES[1]: ""})["s-steel 2"].fits
    write_seams(tmp_path / "seams", 0, 3, 2, seed=1)
    assert {name for name, fit in found(data=tmp_path / "seams").items() if fit.fits} == {
        "s-seams 1",
        "s-screws 1",
    }

    unpinned = command("market", "search", shop.url.removeprefix("https://"), "--task", "seam", "--json")
    assert [offer["usecase"] for offer in json.loads(unpinned.stdout)] == ["s-seams"]
    assert f"Unverified: {shop.url} says that its fingerprint is {shop.publisher}" in unpinned.stderr


def test_install_needs_the_pin_and_the_token(shop, home):
    shop.publish("guarded", is_open=False)
    token = catalog.new_token(shop.home, "acme")
    for given, cause in (
        ({"token": token}, "--publisher FINGERPRINT"),
        ({"token": token, "publisher": "abc"}, "five groups"),
        ({"token": token, "publisher": STRANGER}, f"its fingerprint is {shop.publisher}"),
        ({"publisher": shop.publisher}, "A token is needed"),
        ({"publisher": shop.publisher, "token": "wrong"}, "not valid"),
        ({"publisher": shop.publisher, "token": token, "version": 4}, "versions 1 only"),
    ):
        with pytest.raises(UserError, match=cause):
            market.install(home, shop.url, "guarded", **given)
        assert (home.installs(), market.installed(home, "guarded")) == ({}, None)
    market.install(home, shop.url, "guarded", publisher=shop.publisher, token=token)
    shop.publish("guarded", 2, is_open=False)
    assert market.update(home, "guarded").release.part("weights.safetensors") == b"weights of guarded 2"


def test_update_fetches_only_what_changed_and_never_goes_back_by_itself(shop, home):
    detector = {"detector.safetensors": b"d" * 100_000}
    shop.publish("growing", parts=detector)
    first = market.install(home, shop.url, "growing", publisher=shop.publisher)
    assert first.fetched_bytes > 100_000
    unchanged = market.update(home, "growing")
    assert (unchanged.is_new, unchanged.fetched_bytes) == (False, 0)
    shop.publish("growing", 2, parts=detector)
    second = market.update(home, "growing")
    assert (second.before, second.fetched_bytes) == (first.release.name, len(b"weights of growing 2"))

    catalog.unpublish(shop.home, second.release.name)
    with pytest.raises(UserError, match=r"no longer offered.*--version 1"):
        market.update(home, "growing")
    with pytest.raises(UserError, match="older than the installed"):
        market.install(home, shop.url, "growing")
    assert market.installed(home, "growing").name == second.release.name
    assert market.install(home, shop.url, "growing", version=1).fetched_bytes == 0
    assert market.installed(home, "growing").name == first.release.name

    (first.release.folder / "weights.safetensors").write_bytes(b"rot")
    assert market.update(home, "growing").release.part("weights.safetensors") == b"weights of growing 1"


def test_any_repository_serves_but_cannot_alter_or_swap_a_release(shop, home, mirror):
    first, second, third = (shop.publish("mirrored", version) for version in (1, 2, 3))
    mirror.upload(first)
    assert [found.offer.usecase for found in market.search(mirror.url)] == ["mirrored"]
    with pytest.raises(UserError, match="the pinned publisher is"):
        market.install(home, mirror.url, "mirrored", publisher=STRANGER)
    installed = market.install(home, mirror.url, "mirrored", publisher=shop.publisher).release.name

    mirror.upload(second, **{"weights.safetensors": b"weights of mirrored X"})
    with pytest.raises(UserError, match="was changed"):
        market.update(home, "mirrored")
    mirror.upload(third, files_of=shop.publish("another", 3))
    with pytest.raises(UserError, match="passed off as"):
        market.update(home, "mirrored")
    assert market.installed(home, "mirrored").name == installed
    with pytest.raises(UserError, match="not an AAS repository"):
        market.search(mirror.url + "/elsewhere")


def test_release_is_carried_in_as_a_file(shop, home, tmp_path):
    state, pin = ("--home", tmp_path), ("--publisher", shop.publisher)
    old = shop.publish("carried")
    command("market", "download", shop.url, "carried", "--out", tmp_path / "a.aasx", *pin)
    assert (tmp_path / "a.aasx").read_bytes() == old.read_bytes()
    command("market", "install", tmp_path / "a.aasx", "--no-start", *pin, *state)
    assert (
        "Updated carried-v1"
        in command("market", "update", "--file", shop.publish("carried", 2), *state).stdout
    )
    for file, cause in ((old, "older than"), (shop.publish("uncarried"), "not the one that you named")):
        with pytest.raises(UserError, match=cause):
            market.update(home, "carried", file=file)
    (row,) = json.loads(command("market", "status", "--json", *state).stdout)
    assert (row["release"][:10], row["publisher"], row["running"]) == ("carried-v2", shop.publisher, None)
    market.remove(home, "carried")
    assert (market.status(home), market.installed(home, "carried")) == ([], None)


def test_search_finds_another_makers_model_by_idtas_submodels(shop, mirror, tmp_path):
    mirror.upload(shop.publish("beside"))
    theirs = Shell.of(read_release(light_release(tmp_path, "wood", classes=["knot", "Dry rot"])).head)
    text = json.dumps(theirs.environment["submodels"]).replace("urn:fedinspect:", "urn:sawmill:")
    mirror.submodels += json.loads(text)

    def found(**filters):
        return [getattr(f.offer, "usecase", f.offer.classes) for f in market.search(mirror.url, **filters)]

    assert found() == ["beside", ("knot", "Dry rot")]
    assert found(classes=["dry_rot"]) == [("knot", "Dry rot")]
    assert found(classes=["patches"]) == found(task="detection") == ["beside"]
    assert "cannot be installed" in market.search(mirror.url, data=tmp_path, classes=["knot"])[0].fit.reason
    row = command("market", "search", mirror.url).stdout.splitlines()[-1]
    assert row.startswith("urn:sawmill:release:wood")
    assert "not installable" in row


@pytest.mark.parametrize("url", ["https://a..b", "https://xn--", "https://localhost:99999", "https://\udcff"])
def test_address_that_cannot_be_one_is_refused_before_any_request(url):
    with pytest.raises(UserError, match="is not an address"):
        address(url)


def test_repository_that_sends_an_endless_cursor_gets_a_clear_error(mirror):
    page = {"paging_metadata": {"cursor": "x" * 70_000}, "result": [{}]}
    mirror.files["/long/submodels"] = json.dumps(page).encode()
    with pytest.raises(UserError, match="too long"):
        market.search(mirror.url.replace("/aas", "/long"))


def test_update_keeps_the_token_of_another_catalog_to_itself(shop, home, mirror, tmp_path):
    mirror.upload(shop.publish("elsewhere"))
    market.install(home, mirror.url, "elsewhere", publisher=shop.publisher)
    command("market", "update", "--home", tmp_path, env=os.environ | {"FEDINSPECT_CATALOG_TOKEN": "secret"})
    assert mirror.tokens == {None}
    assert home.install("elsewhere").token is None


def test_service_runs_with_no_container_once_its_container_has_stopped(shop, home, monkeypatch):
    market.install(home, shop.publish("boxed"), publisher=shop.publisher)
    home.keep(home.install("boxed").model_copy(update={"service": Service(port=1, container="box")}))
    removed = []
    box = SimpleNamespace(
        status="running", labels={"fedinspect.home": str(home.folder)}, remove=lambda force: removed.append(1)
    )
    engine = SimpleNamespace(containers={"box": box}, close=lambda: None)
    monkeypatch.setattr(service.docker, "from_env", lambda: engine)
    with pytest.raises(UserError, match="runs in the container"):
        market.prepare_local(home, "boxed")
    box.status = "exited"
    assert str(home.current("boxed")) in market.prepare_local(home, "boxed")
    assert (removed, home.install("boxed").service.container) == ([1], None)
