"""A customer's whole way, by the commands alone."""

import json
import re
import subprocess

import httpx

from fedinspect.aas.views import value_only
from fedinspect.client import membership
from fedinspect.datasets.scenes.moulding import FAULTS, FEATURES, moulded_parts, write_parts
from fedinspect.server import usecases
from fedinspect.shared_models.tasks import parse_usecase
from tests.aas.test_shell import shell_of
from tests.rig.federation import COMMAND, REPOSITORY, command, until
from tests.rig.line import free_port
from tests.rig.process import GOOD_ROW


def test_train_publish_search_install_inspect_retrain_update(federation, tmp_path):
    operator, customer, port = ("--home", federation.root), ("--home", tmp_path / "customer"), free_port()
    settings = {"task": "process", "result": "result", "features": FEATURES, "training": {"rounds": 8}}
    usecases.add(federation.home, parse_usecase({"id": "moulding", **settings}))
    for seed, plant in enumerate(("north", "south", "west")):
        table = write_parts(tmp_path / f"{plant}-parts", moulded_parts(FAULTS, 1000, seed))
        membership.contribute(federation.join(plant), "moulding", table)
        federation.start_agent(plant)
    federation.await_online("north", "south", "west")

    def train_and_publish():
        assert federation.await_end(federation.train("moulding"))["state"] == "released"
        said = command("server", "publish", "moulding", *operator).stdout
        return re.search(r"Published (\S+)\.", said)[1], said.splitlines()[-1].split()[1:-1]

    first, install = train_and_publish()
    token = command("server", "token", "acme", *operator).stdout.strip()

    ours = write_parts(tmp_path / "our-parts", moulded_parts(FAULTS, 100, seed=9))
    url = federation.home.database.setting("url")
    (found,) = json.loads(
        command("market", "search", url, "--task", "process", "--data", ours, "--json").stdout
    )
    assert (found["release"], found["fits"], found["plants"], found["features"]) == (
        first,
        True,
        3,
        list(FEATURES),
    )

    with (tmp_path / "service.log").open("w") as log:
        arguments = [*COMMAND, *map(str, (*install, token, "--port", port, *customer))]
        service = federation.processes["service"] = subprocess.Popen(
            arguments, stdout=log, stderr=log, cwd=REPOSITORY
        )
    until(lambda: "REST" in federation.log("service") or service.poll() is not None)
    assert service.poll() is None, federation.log("service")

    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as http:

        def inspect():
            answer = http.post("/v1/inspect", json=GOOD_ROW).raise_for_status().json()
            assert answer["verdict"] != "error"
            return answer["release"]

        assert inspect() == first
        second, _ = train_and_publish()
        assert second.startswith("moulding-v2-")
        assert inspect() == first
        assert f"now inspects with {second}" in command("market", "update", *customer).stdout
        assert inspect() == second
        assert "up to date" in command("market", "update", *customer).stdout

        submodels = {
            s["idShort"]: s
            for s in shell_of(tmp_path / "customer/market/models/moulding/current")["submodels"]
        }
        assert value_only(submodels["Federation"])["ParentRelease"] == first
        assert not re.search("north|south|west", json.dumps(submodels))
        described = value_only(submodels["AssetInterfacesDescription"])["InterfaceHTTP"][
            "InteractionMetadata"
        ]
        paths = http.get("/openapi.json").json()["paths"]
        assert all("post" in paths[action["forms"]["href"]] for action in described["actions"].values())
        assert all(http.get(each["forms"]["href"]).is_success for each in described["properties"].values())
    service.terminate()
    assert service.wait(60) == 0
