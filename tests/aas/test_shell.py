import io
import json
import os
import zipfile

import pytest
from aas_test_engines import file as checker
from basyx.aas import model
from basyx.aas.adapter import aasx
from hypothesis import given, settings
from hypothesis import strategies as st

from fedinspect import api
from fedinspect.aas.package import export, read_release
from fedinspect.aas.shell import Shell, from_xml, to_xml
from fedinspect.aas.views import value_only
from fedinspect.datasets.scenes.moulding import FAULTS, FEATURES, moulded_parts, write_parts
from fedinspect.datasets.scenes.nuts import write_nuts
from fedinspect.datasets.scenes.seams import write_seams
from tests.aas.templates import faults, mandatory, meaning, templates
from tests.rig.federation import command
from tests.rig.releases import light_release, needs_standards

PLANTS = ("hamburg", "brno")


@pytest.fixture(scope="module", params=["detection", "anomaly", "seam", "process"])
def release(request, tmp_path_factory, cabins, tiny):
    """A real release of each task, barely trained."""
    folder, task = tmp_path_factory.mktemp(request.param), request.param
    plants = [folder / name for name in PLANTS]
    usecase = {"id": "parts", "task": task, "training": {"rounds": 1, "passes": 0.5}}
    for style, plant in enumerate(plants):
        if task == "detection":
            plant.symlink_to(cabins / ("blue", "red")[style])
            usecase = tiny.document() | usecase
        elif task == "anomaly":
            write_nuts(plant, style, None, 20, seed=style)
            usecase |= {"model": "pixels", "image_size": 32, "components": 2}
        elif task == "seam":
            write_seams(plant, style, 12, 6, seed=style)
            usecase |= {"pretrained": False, "height": 32}
        else:
            plant.mkdir()
            write_parts(plant / "parts", moulded_parts(FAULTS, 300, seed=style))
            usecase |= {"result": "result", "features": FEATURES}
    api.simulate(api.parse_usecase(usecase), plants, out=folder / "run")
    return folder / "run" / "release"


def shell_of(release):
    return Shell.of(read_release(release).head).environment


def test_official_checker_passes_every_format(release, tmp_path):
    checks = {"json": checker.check_json_file, "xml": checker.check_xml_file, "aasx": checker.check_aasx_file}
    for name in ("a.json", "a.xml", "a.aasx", "xml-inside.aasx"):
        export(release, tmp_path / name, xml_inside="inside" in name)
        with (tmp_path / name).open("rb") as file:
            result = checks[name.rpartition(".")[2]](file)
        assert result.level.name == "INFO", "\n".join(result.to_lines())
        assert not any(plant.encode() in (tmp_path / name).read_bytes() for plant in PLANTS)


def test_basyx_opens_the_package_with_every_attachment(release, tmp_path):
    export(release, tmp_path / "a.aasx")
    objects, files = model.DictIdentifiableStore(), aasx.DictSupplementaryFileContainer()
    with aasx.AASXReader(tmp_path / "a.aasx", failsafe=False) as reader:
        reader.read_into(objects, files)
    files.write_file("/aasx/files/weights.safetensors", weights := io.BytesIO())
    assert len(objects) == 8
    assert weights.getvalue() == (release / "weights.safetensors").read_bytes()
    assert {name.rpartition("/")[2] for name in files} == {"scores.svg", *(f.name for f in release.iterdir())}


@needs_standards
def test_templates_are_kept_and_the_loss_of_any_mandatory_element_is_noticed(release):
    submodels = {meaning(submodel): submodel for submodel in shell_of(release)["submodels"]}
    removed = 0
    for template in templates():
        submodel = submodels[meaning(template)]
        assert faults(submodel, template) == []
        for siblings, wanted in list(mandatory(submodel, template)):
            whole = siblings[:]
            siblings[:] = [element for element in whole if meaning(element) != wanted]
            assert faults(submodel, template), wanted
            siblings[:], removed = whole, removed + 1
    assert (len(templates()), removed > 60) == (5, True)


def test_federation_states_the_release(release):
    manifest = json.loads((release / "manifest.json").read_text())
    said = value_only(next(s for s in shell_of(release)["submodels"] if s["idShort"] == "Federation"))
    assert (said["Plants"], said["Rounds"], said["Task"]) == (
        2,
        manifest["rounds"],
        manifest["usecase"]["task"],
    )
    assert said["WeightsSha256"] == manifest["parts"]["weights.safetensors"]["sha256"]
    for key in ("Classes", "Features"):
        assert said.get(key, []) == list(manifest["usecase"].get(key.lower(), ()))


@needs_standards
def test_release_with_no_scores_still_keeps_the_templates(tmp_path):
    environment = shell_of(light_release(tmp_path, score=None))
    submodels = {meaning(submodel): submodel for submodel in environment["submodels"]}
    assert [fault for t in templates() for fault in faults(submodels[meaning(t)], t)] == []
    assert checker.check_json_data(environment).ok()


def test_every_process_writes_the_same_bytes(tmp_path):
    release = light_release(tmp_path)
    for name in ("a.json", "a.xml", "a.aasx"):
        export(release, tmp_path / name)
        command(
            "aas", "export", release, "--out", tmp_path / f"b{name}", env=os.environ | {"PYTHONHASHSEED": "7"}
        )
        assert (tmp_path / name).read_bytes() == (tmp_path / f"b{name}").read_bytes()
    assert {member.date_time[0] for member in zipfile.ZipFile(tmp_path / "a.aasx").infolist()} == {1980}


@settings(max_examples=15)
@given(
    st.text(max_size=20).map(lambda text: "<a>&\x0b\r\uffff" + text + "x" * 1500),
    st.text(st.characters(exclude_categories=["Cc", "Cs", "Z"]), max_size=20).map(
        lambda text: '</ä>"' + text
    ),
)
def test_any_description_and_class_name_stay_text(tmp_path_factory, description, name):
    release = light_release(tmp_path_factory.mktemp("odd"), description=description, classes=[name, "1"])
    environment = shell_of(release)
    xml = to_xml(environment)
    assert from_xml(xml) == environment
    assert checker.check_xml_file(io.BytesIO(xml)).ok()
