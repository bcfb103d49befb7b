"""Runs the built images for real. Only `make test-containers` collects this, as it needs an engine."""

import os
import re
import shutil
import ssl
import subprocess
import time

import httpx
import pytest
import yaml
from docker.types import Mount

import docker
from fedinspect.api import market
from fedinspect.client.market.service import authority_file
from fedinspect.datasets.scenes.cabins import CLASSES, write_cabins
from tests.rig.federation import REPOSITORY, command, until
from tests.rig.line import free_port

PROJECT, USECASE = "fedinspect-test", "test-cabins"
COMPOSE = [shutil.which("docker-compose")] if shutil.which("docker-compose") else ["docker", "compose"]


@pytest.fixture(scope="module")
def engine():
    return docker.from_env(timeout=300)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("containers")
    for seed, plant in enumerate("abcd"):
        write_cabins(folder / plant, [("blue", None), ("blue", "A")], 40, seed=seed)
    usecase = {
        "id": USECASE,
        "task": "detection",
        "classes": list(CLASSES),
        "network": "yolov8n",
        "image_size": 64,
    }
    training = {"rounds": 2, "passes": 0.5, "batch_size": 8}
    (folder / "usecase.yaml").write_text(yaml.safe_dump(usecase | {"training": training}))
    return folder


@pytest.fixture(scope="module")
def stack(engine, folder):
    """The Compose file's containers by service, and the catalog's address."""
    port = free_port()
    settings = {f"PLANT_{plant.upper()}": folder / plant for plant in "abc"} | {
        "USECASE_FILE": folder / "usecase.yaml",
        "USECASE_ID": USECASE,
        "PORT": port,
        "COMPOSE_PROGRESS": "quiet",
        "PAGES_PORT": free_port(),
    }

    def compose(*arguments):
        subprocess.run(
            [*COMPOSE, "--file", REPOSITORY / "docker/compose.yaml", "--project-name", PROJECT, *arguments],
            env=os.environ | {name: str(value) for name, value in settings.items()},
            check=True,
            timeout=300,
        )

    try:
        compose("up", "--detach")
        running = engine.containers.list(filters={"label": f"com.docker.compose.project={PROJECT}"})
        yield {c.labels["com.docker.compose.service"]: c for c in running}, f"https://127.0.0.1:{port}"
    finally:
        compose("down", "--volumes")


def inside(container, *arguments):
    code, output = container.exec_run(list(arguments))
    assert code == 0, output.decode() + container.logs(tail=30).decode()
    return output.decode().strip()


def await_health(container):
    """Runs the image's own check, since an engine may schedule it seldom or never."""
    check = container.attrs["Config"]["Healthcheck"]["Test"][1:]

    def is_well():
        time.sleep(2)
        container.reload()
        assert container.status == "running", container.logs(tail=30).decode()
        return container.exec_run(check).exit_code == 0

    until(is_well, 200)


def assert_confined_and_stops_cleanly(container, read_only=None):
    assert inside(container, "id", "-u") == "10001"
    if read_only:
        assert re.search(rf" {read_only} \S+ ro\b", inside(container, "cat", "/proc/mounts"))
    container.stop(timeout=30)
    assert container.wait()["StatusCode"] == 0
    assert b"Traceback" not in container.logs()


def test_compose_trains_and_a_customers_container_takes_up_the_next_release(engine, folder, stack):
    services, url = stack
    coordinator = services["coordinator"]
    for container in services.values():
        await_health(container)

    def train_and_publish():
        inside(coordinator, "fedinspect", "server", "train", USECASE, "--wait")
        said = inside(coordinator, "fedinspect", "server", "publish", USECASE, "--open")
        return re.search(r"Published (\S+)\.", said)[1], said.split()[-1]

    (first, publisher), port, state = train_and_publish(), free_port(), ("--home", folder / "customer")
    home = market.Home.open(folder / "customer", create=True)
    try:
        options = ("--publisher", publisher, "--image", "fedinspect-inspection", "--port", port)
        command("market", "install", url, USECASE, *options, *state)
        service = home.install(USECASE).service
        container = engine.containers.get(service.container)
        await_health(container)
        tls = ssl.create_default_context(cafile=authority_file(home, USECASE))

        def inspect(token=service.token):
            with httpx.Client(verify=tls, trust_env=False, timeout=60) as http:
                content, headers = (
                    next((folder / "d").rglob("*.jpg")).read_bytes(),
                    {"authorization": f"Bearer {token}"},
                )
                return http.post(f"https://localhost:{port}/v1/inspect", content=content, headers=headers)

        assert inspect("wrong").status_code == 401
        assert (inspect().json()["release"], inspect().json()["verdict"] != "error") == (first, True)
        second, _ = train_and_publish()
        command("market", "update", *state)
        assert inspect().json()["release"] == second
        assert (
            engine.containers.get(service.container).attrs["State"]["StartedAt"]
            == container.attrs["State"]["StartedAt"]
        )
        assert_confined_and_stops_cleanly(container, "/model")
    finally:
        if home.installs():
            market.remove(home, USECASE)
            engine.volumes.get(f"fedinspect-{USECASE}").remove()


def test_plant_starts_with_one_run_and_its_invite_and_keeps_its_state(engine, folder, stack):
    coordinator = stack[0]["coordinator"]
    invite = inside(coordinator, "fedinspect", "server", "invite", "plant-d")
    plant = engine.containers.run(
        "fedinspect-plant",
        environment={"FEDINSPECT_INVITE": invite, "FEDINSPECT_USECASE": USECASE},
        mounts=[Mount("/data", str(folder / "d"), "bind", read_only=True)],
        network=f"{PROJECT}_default",
        detach=True,
    )
    try:
        await_health(plant)
        assert "contributing" in inside(plant, "fedinspect", "client", "status")
        inside(plant, "fedinspect", "client", "withdraw", USECASE)
        assert_confined_and_stops_cleanly(plant, "/data")
        plant.start()
        await_health(plant)
        assert "not contributing" in inside(plant, "fedinspect", "client", "status")
    finally:
        plant.remove(force=True, v=True)


def test_coordinator_stops_cleanly_and_keeps_its_state(stack):
    coordinator, plant = stack[0]["coordinator"], stack[0]["plant-a"]
    assert_confined_and_stops_cleanly(coordinator)
    await_health(plant)
    coordinator.start()
    await_health(coordinator)
    assert "plant-a" in inside(coordinator, "fedinspect", "server", "status")
