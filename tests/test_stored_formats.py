"""What version 0.1 wrote must open in every later one. The samples in stored/ are never edited."""

import hashlib
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from fedinspect.api import load_usecase, open_inspector, parse_usecase
from fedinspect.api.client import Home as PlantHome
from fedinspect.api.client import peers
from fedinspect.api.server import Home as CoordinatorHome
from fedinspect.api.server import releases, status
from fedinspect.client.training.records import DeclinedError, StoredRecords
from fedinspect.federation.documents import Pointer
from fedinspect.server import registry
from fedinspect.shared_models.release import Manifest
from fedinspect.shared_models.tasks import make_task

STORED = Path(__file__).with_name("stored")


def restored(kind, root, version=1):
    (root / kind.role).mkdir()
    with closing(sqlite3.connect(root / kind.role / "state.sqlite")) as database:
        database.executescript((STORED / f"{kind.role}-{version}.sql").read_text())
    return kind.open(root)


def test_use_case_file_and_manifest_open():
    manifest = Manifest.from_bytes((STORED / "manifest-1.json").read_bytes(), "sample")
    assert manifest.name.startswith("cabins-v1-")
    assert parse_usecase(manifest.usecase).classes == load_usecase(STORED / "usecase-1.yaml").classes


@pytest.mark.parametrize(
    "sample", json.loads((STORED / "networks-1.json").read_text()), ids=lambda sample: sample["layout"]
)
def test_networks_keep_the_names_and_shapes_of_their_weights(sample):
    state = make_task(parse_usecase(sample["usecase"])).network().module.state_dict()
    layout = json.dumps(sorted((name, list(tensor.shape)) for name, tensor in state.items()))
    assert hashlib.sha256(layout.encode()).hexdigest()[:16] == sample["layout"]


def test_process_release_judges_as_it_did():
    inspector = open_inspector(STORED / "process-1")
    for sample in json.loads((STORED / "process-1-rows.json").read_text()):
        inspection = inspector.inspect(sample["row"])
        assert (inspection.verdict, inspection.score) == (
            sample["verdict"],
            pytest.approx(sample["score"], abs=1e-3),
        )


def test_coordinator_state_opens(tmp_path):
    home = restored(CoordinatorHome, tmp_path)
    now = status(home)
    assert [plant["contributes"] for plant in now["plants"]] == [["cabins"]] * 2
    assert (now["runs"][0]["state"], releases(home)[0]["state"]) == ("released", "current")
    assert (now["runs"][0]["votes"], now["runs"][0]["excluded"]) == ({}, [])
    pointer = registry.pointers(home)["cabins"].verified(home.database.setting("signer"), "pointer")
    assert (
        Pointer.model_validate_json(pointer).manifest
        == hashlib.sha256((STORED / "manifest-1.json").read_bytes()).hexdigest()
    )


def test_plant_state_opens(tmp_path):
    home = restored(PlantHome, tmp_path)
    agreement = home.agreement("cabins")
    assert agreement.signed.verified(home.database.setting("signer"), "usecase")
    assert (home.name, agreement.usecase.network, len(home.sent(3))) == ("blue-plant", "yolov8n", 3)
    assert (agreement.usecase.masking, agreement.min_plants, peers(home)) == (True, 3, [])


def test_votes_peers_and_unmasked_rounds_of_format_2_open(tmp_path):
    without, held, _ = status(restored(CoordinatorHome, tmp_path, 2))["runs"]
    assert (without["excluded"], held["votes"]["d"]) == (["d"], "misfit")
    plant = restored(PlantHome, tmp_path, 2)
    assert [peer.name for peer in peers(plant)] == ["b", "c", "d"]
    with pytest.raises(DeclinedError, match="for a, b, c, d"):
        StoredRecords(plant, "toy").require_unsummed(["seed 0, round 0"], ["a", "b", "c"])
