import json
import ssl

import httpx
import onnx
import pytest
from aas_test_engines import api as suites
from aas_test_engines import file as checker
from aas_test_engines.config import CheckApiConfig
from aas_test_engines.http import HttpClient
from playwright.sync_api import expect

from fedinspect.aas.names import FEDERATION, PACKAGE_TYPE, external_reference, in_url, shell_id, submodel_id
from fedinspect.aas.package import export, read_release
from fedinspect.api import UserError, catalog
from fedinspect.server import registry
from fedinspect.server.home import CoordinatorHome
from fedinspect.shared_models.release import Release
from tests.rig.browser import chromium, needs_chromium
from tests.rig.federation import command
from tests.rig.releases import light_release

API = "/api/v3.0"
MARKUP = '<img src=x onerror="alert(1)">'


@pytest.fixture(scope="module")
def names(idle):
    """Published: two steel releases behind a token, an open one, and one that came as a package."""
    export(light_release(idle.folder, "seams", task="seam"), idle.folder / "seams.aasx")
    command("server", "publish", idle.folder / "seams.aasx", "--home", idle.root)
    offers = [catalog.publish(idle.home, light_release(idle.folder, version=version)) for version in (1, 2)]
    odd = light_release(idle.folder, "odd", description=MARKUP, classes=[MARKUP, "dent"])
    offers.append(catalog.publish(idle.home, odd, is_open=True))
    return [offer.release for offer in offers]


@pytest.fixture(scope="module")
def http(idle, names):
    tls = ssl.create_default_context(cafile=idle.home.folder / "keys" / "authority.crt")
    with httpx.Client(
        base_url=idle.home.database.setting("url"), verify=tls, trust_env=False, timeout=60
    ) as client:
        yield client


def element(release, submodel, path):
    return f"{API}/submodels/{in_url(submodel_id(release, submodel))}/submodel-elements/{path}"


def all_of(http, path, **query):
    found = []
    while True:
        page = http.get(API + path, params=query).raise_for_status().json()
        found += page["result"]
        if "cursor" not in page["paging_metadata"]:
            return found
        query["cursor"] = page["paging_metadata"]["cursor"]


def released(home, folder, held_because=None):
    release = Release.open(folder)
    parts = {name: release.part(name) for name in release.manifest.parts}
    candidate = registry.write_candidate(home, release.manifest, parts, signed=not held_because)
    registry.enter(home, candidate, 1, held_because)
    return candidate


@pytest.mark.parametrize("repository", ["AssetAdministrationShellRepository", "SubmodelRepository"])
def test_official_suite_passes(idle, names, repository):
    suite = f"https://admin-shell.io/aas/API/3/0/{repository}ServiceSpecification/SSP-002"
    client = HttpClient(
        idle.home.database.setting("url") + API, str(idle.home.folder / "keys" / "authority.crt")
    )
    result, counts = suites.execute_tests(client, CheckApiConfig(suite))
    assert result.ok(), "\n".join(result.to_lines())
    assert (counts.invalid_accepted, counts.valid_rejected) == (0, 0)
    assert counts.valid_accepted > 60


@pytest.mark.parametrize(
    "path",
    ["/shells", "/submodels/$metadata", "/submodels/$path", "/shell-descriptors", "/submodel-descriptors"],
)
def test_pages_together_are_the_whole(http, path):
    small = all_of(http, path, limit=97 if "path" in path else 3)
    assert small == all_of(http, path, limit=1000)
    assert len(small) >= 4


def test_filters_discovery_and_descriptors_lead_to_the_shell(http, names):
    def asset(name, value):
        return in_url(json.dumps({"name": name, "value": value}))

    steel = all_of(http, "/lookup/shells", assetIds=[asset("task", "detection"), asset("class", "patches")])
    assert steel == [shell_id(name) for name in names[:2]]
    links = http.get(f"{API}/lookup/shells/{in_url(steel[0])}").json()
    assert all_of(http, "/lookup/shells", assetIds=asset(**links[0])) == steel[:1]
    descriptor = http.get(f"{API}/shell-descriptors/{in_url(steel[0])}").json()
    assert len(descriptor["submodelDescriptors"]) == 7
    for found in (descriptor, *descriptor["submodelDescriptors"]):
        assert http.get(found["endpoints"][0]["protocolInformation"]["href"]).json()["id"] == found["id"]
    for meaning in (FEDERATION, json.dumps(external_reference(FEDERATION))):
        assert [s["idShort"] for s in all_of(http, "/submodels", semanticId=in_url(meaning))] == [
            "Federation"
        ] * 4


def test_elements_are_found_by_path_and_shown_in_each_form(http, names):
    place = element(names[0], "ModelCard", "MetricsByClass%5B4%5D.Class")
    assert http.get(f"{place}/$value").json() == {"Class": "inclusion"}
    assert [key["value"] for key in http.get(f"{place}/$reference").json()["keys"][1:]] == [
        "MetricsByClass",
        "4",
        "Class",
    ]
    shallow = http.get(element(names[0], "AIModelNameplate", "Inputs"), params={"level": "core"}).json()
    assert ["value" in child for child in shallow["value"]] == [True, False, False, False]
    for path in ("MetricsByClass[99]", "Score.Score", "Score[", "..", "Limits/attachment"):
        assert http.get(element(names[0], "ModelCard", path.replace(".", "%2E"))).is_client_error
    foreign = (
        f"{API}/shells/{in_url(shell_id(names[1]))}/submodels/{in_url(submodel_id(names[0], 'ModelCard'))}"
    )
    assert http.get(foreign).status_code == 404
    xml = http.get(f"{API}/serialization", headers={"accept": "application/xml"})
    assert xml.text.count("<aas:submodel>") == 28
    assert checker.check_xml_data(checker.ElementTree.fromstring(xml.content)).ok()


def test_weights_need_a_token_for_their_use_case_unless_open(idle, http, names, tmp_path):
    def answers(release, token=None):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        whole = f"{API}/serialization?aasIds={in_url(shell_id(release))}"
        return {
            http.get(path, headers=headers | {"accept": PACKAGE_TYPE}).status_code
            for path in (
                element(release, "Federation", "Files.File_weights_safetensors/attachment"),
                element(release, "AIDeployment", "Storage.DeployedModel/attachment"),
                f"/catalog/packages/{release}.aasx",
                whole,
            )
        }

    token = command("server", "token", "acme", "--usecase", "steel", "--home", idle.root).stdout.strip()
    other = catalog.new_token(idle.home, "other", ["seams"])
    assert [answers(names[0], given) for given in (None, "wrong", other, token)] == [{401}] * 3 + [{200}]
    assert answers(names[2]) == {200}
    assert http.get(element(names[0], "ModelCard", "Text/attachment")).text == "# Card\n"
    (tmp_path / "a.aasx").write_bytes(
        http.get(f"/catalog/packages/{names[0]}.aasx", auth=("any", token)).content
    )
    assert read_release(tmp_path / "a.aasx").name == names[0]
    command("server", "token", "acme", "--revoke", "--home", idle.root)
    assert answers(names[0], token) == {401}
    assert token not in command("server", "audit", "--home", idle.root).stdout


def test_only_what_is_published_is_served(idle, http, names, tmp_path):
    def is_served(release):
        paths = (f"{API}/shells/{in_url(shell_id(release.name))}", f"/catalog/packages/{release.name}.aasx")
        (code,) = {http.get(path).status_code for path in (*paths, f"/catalog/releases/{release.name}")}
        assert any(release.name in found["id"] for found in all_of(http, "/submodels/$metadata")) == (
            code == 200
        )
        return code == 200

    first, second = (released(idle.home, light_release(tmp_path, "inner", version)) for version in (1, 2))
    held = released(idle.home, light_release(tmp_path, "inner", 3), "it is worse")
    assert not any(map(is_served, (first, second, held)))
    for source, version in (("inner", 3), (held.folder, None), ("nothing", None)):
        with pytest.raises(UserError):
            catalog.publish(idle.home, source, version=version)
    for version in (1, None, None):
        catalog.publish(idle.home, "inner", version=version, is_open=True)
    assert [is_served(release) for release in (first, second, held)] == [True, True, False]
    registry.rollback(idle.home, "inner")
    assert [is_served(release) for release in (first, second)] == [True, False]
    command("server", "unpublish", "inner", "--home", idle.root)
    assert not is_served(first)
    assert http.delete(f"{API}/shells/{in_url(shell_id(names[0]))}").status_code == 405


def test_backup_holds_what_is_published_but_no_tokens(idle, names, tmp_path):
    catalog.new_token(idle.home, "acme")
    idle.home.backup(tmp_path / "backup")
    restored = CoordinatorHome.restore(tmp_path / "backup", tmp_path)
    assert catalog.offers(restored) == catalog.offers(idle.home)
    assert read_release(restored.folder / "catalog" / f"{names[0]}.aasx").name == names[0]
    assert catalog.customers(restored) == {}


@needs_chromium
def test_visitor_finds_a_model_and_its_install_command(idle, names):
    url = idle.home.database.setting("url")
    with chromium() as browser:
        page = browser.new_page(ignore_https_errors=True)
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(url)
        expect(page.locator("article")).to_have_count(3)
        expect(page.get_by_text(MARKUP)).to_have_count(2)
        page.get_by_label("Words").fill("Rolled in scale")
        page.get_by_role("button", name="Search").click()
        expect(page.locator("article")).to_have_count(1)
        page.get_by_role("link", name="steel").click()
        expect(page.get_by_role("heading", name=names[1])).to_be_visible()
        expect(page.locator("pre")).to_contain_text(f"market install {url} steel --publisher")
        expect(page.get_by_role("img")).to_have_js_property("naturalWidth", 640)
    assert all(address.startswith(url) for address in requested)


def test_oversized_message_is_refused_in_the_protocols_own_form(http):
    answer = http.post("/dsp/2025-1/catalog/request", content=b" " * 40_000)
    assert (answer.status_code, answer.json()["@type"]) == (413, "CatalogError")


def test_open_anomaly_release_does_not_give_a_closed_detector_away(tmp_path):
    home = CoordinatorHome.open(tmp_path, create=True)
    graph = onnx.helper.make_model(onnx.helper.make_graph([], "detector", [], [])).SerializeToString()
    detector = light_release(tmp_path, "screws", parts={"model.onnx": graph})
    anomaly = light_release(tmp_path, "threads", task="anomaly", parts={"detector.onnx": graph})
    catalog.publish(home, light_release(tmp_path, "other"), is_open=True)
    catalog.publish(home, detector)
    with pytest.raises(UserError, match="its detector, which is not published as open"):
        catalog.publish(home, anomaly, is_open=True)
    assert len(catalog.offers(home)) == 2
    catalog.publish(home, detector, is_open=True)
    offer = catalog.publish(home, anomaly, is_open=True)
    assert catalog.offers(home)[offer]


def test_use_case_file_with_no_release_says_so_though_a_folder_has_its_name(idle, tmp_path):
    (tmp_path / "usecase.yaml").write_text("id: docs\ntask: seam\n")  # the command runs beside docs/
    refused = command("server", "publish", tmp_path / "usecase.yaml", "--home", idle.root, check=False)
    assert "'docs' has no release here" in refused.stderr
