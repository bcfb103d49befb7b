import importlib.util
import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from fedinspect import api
from fedinspect.datasets.scenes.moulding import FAULTS, moulded_parts, write_parts
from fedinspect.server.training.checkpoint import Checkpoint
from fedinspect.simulation import engines
from tests.rig.federation import command, until
from tests.rig.process import process_usecase
from tests.rig.research import TASK, TRIMMED_MEAN, brightness, saved
from tests.test_no_outside_hosts import contacts, guarded_environment

needs_ray = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs the extra fedinspect[ray]")

WITNESS = """
import pathlib, sys
from fedinspect.client.training.participant import Participant

def answer(self, parcel, honest=Participant.answer):
    if ray := sys.modules.get("ray"):
        pathlib.Path(__file__).with_name("node-" + ray.get_runtime_context().get_node_id()).touch()
    return honest(self, parcel)

Participant.answer = answer
"""


@pytest.fixture(scope="module")
def cluster():
    from fedinspect.federation.flower.ray_cluster import local_node

    with local_node(cpus=1) as address, local_node(cpus=1, head=address):
        yield ["--engine", "ray", "--ray-address", address, "--threads", 1]


def results_in(folder):
    return json.loads((folder / "results.json").read_text())


@needs_ray
def test_detector_is_the_same_on_two_nodes_as_in_process(cluster, tiny, cabins, tmp_path):
    usecase, conditions = tiny.with_training(rounds=3), api.Conditions(dropout=0.3)
    here = api.simulate(
        usecase, [cabins / "red"], plants=4, conditions=conditions, threads=1, out=tmp_path / "here"
    )
    assert here.masked
    assert any(one.dropped for one in here.attendance)
    done = command("repeat", tmp_path / "here", *cluster, "--out", tmp_path / "there")
    assert "Ray runs 2 plant(s) at a time" in done.stderr
    assert results_in(tmp_path / "there")["model_sha256"] == here.model_sha256


@needs_ray
def test_outside_task_and_strategy_run_on_both_nodes(cluster, parts, tmp_path):
    here = api.simulate(
        brightness(), [parts], plants=5, strategy="trimmed-mean", compare=True, out=tmp_path / "here"
    )
    (tmp_path / "witness.py").write_text(WITNESS)
    plugins = [word for file in (TASK, TRIMMED_MEAN, tmp_path / "witness.py") for word in ("--plugin", file)]
    arguments = [
        saved(brightness(), tmp_path),
        parts,
        "--plants",
        5,
        "--strategy",
        "trimmed-mean",
        "--compare",
    ]
    command("simulate", *arguments, *plugins, *cluster, "--out", tmp_path / "there")
    assert results_in(tmp_path / "there") | {"seconds": 0} == results_in(here.folder) | {"seconds": 0}
    assert len(list(tmp_path.glob("node-*"))) == 2


@needs_ray
def test_table_run_that_began_in_process_resumes_on_ray(cluster, tmp_path, monkeypatch):
    table = write_parts(tmp_path / "parts", moulded_parts(FAULTS, 600, seed=0))
    usecase, save = process_usecase().with_training(rounds=6), Checkpoint.save
    whole = api.simulate(usecase, [table], plants=3, threads=1, out=tmp_path / "whole")

    def interrupt(self, file):
        if self.progress.rounds == 3:
            raise KeyboardInterrupt
        save(self, file)

    monkeypatch.setattr(Checkpoint, "save", interrupt)
    with pytest.raises(KeyboardInterrupt):
        api.simulate(usecase, [table], plants=3, threads=1, out=tmp_path / "run")
    command("simulate", saved(usecase, tmp_path), table, "--plants", 3, *cluster, "--out", tmp_path / "run")
    assert results_in(tmp_path / "run")["model_sha256"] == whole.model_sha256


@needs_ray
@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="needs a path that differs by process")
def test_node_that_cannot_see_the_images_says_so(cluster, parts, tmp_path):
    arguments = [saved(brightness(), tmp_path), "/proc/self/cwd", "--plugin", TASK, "--out", tmp_path / "run"]
    done = subprocess.run(
        [sys.executable, "-m", "fedinspect", "simulate", *map(str, [*arguments, *cluster])],
        cwd=parts,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "cannot see /proc/self/cwd/" in done.stderr
    assert "Traceback" not in done.stderr


@needs_ray
def test_ray_that_we_start_stays_on_loopback_and_leaves_no_process(parts, tmp_path):
    arguments = [saved(brightness(20), tmp_path), parts, "--plants", 3, "--plugin", TASK, "--engine", "ray"]
    environment = guarded_environment(tmp_path)
    environment["PYTHONPATH"] += os.pathsep + str(TASK.parents[1])
    family, listening = {}, set()
    with psutil.Popen(
        [sys.executable, "-m", "fedinspect", "simulate", *map(str, arguments), "--out", "run"],
        env=environment,
        cwd=tmp_path,
    ) as driver:

        def watch():
            with suppress(psutil.Error):
                for member in (driver, *driver.children(recursive=True)):
                    family[member] = " ".join(member.cmdline()) or family.get(member, "")
                    listening.update(
                        one.laddr.ip for one in member.net_connections() if one.status == "LISTEN"
                    )
            return driver.poll() is not None

        until(watch, 300)
    assert results_in(tmp_path / "run")["rounds"] == 20
    assert any("raylet" in line for line in family.values())
    assert not any("dashboard.py" in line for line in family.values())
    assert {address.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}
    assert contacts(tmp_path) <= {"localhost", "127.0.0.1", "::1"}
    assert not [one for one in family if one.is_running() and one.status() != psutil.STATUS_ZOMBIE]


@needs_ray
def test_address_that_is_no_cluster_is_refused(parts, tmp_path):
    with pytest.raises(api.UserError, match="no Ray cluster at 'nonsense': it must be HOST:PORT"):
        api.simulate(brightness(), [parts], engine="ray", ray_address="nonsense", out=tmp_path)


def test_missing_extra_and_needless_address_are_refused(parts, tmp_path, monkeypatch):
    monkeypatch.setattr(engines, "find_spec", lambda name: None)
    with pytest.raises(api.UserError, match=r"pip install 'fedinspect\[ray\]'"):
        api.simulate(brightness(), [parts], engine="ray", out=tmp_path)
    with pytest.raises(api.UserError, match="is for --engine ray"):
        api.simulate(brightness(), [parts], ray_address="nonsense", out=tmp_path)
