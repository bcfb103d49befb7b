"""Crashes, cut links, full disks and restores, with real processes."""

import random
import resource
import shutil
import time

import numpy as np
import psutil
import pytest

from fedinspect.client.home import PlantHome
from fedinspect.client.releases import current_release
from fedinspect.errors import UserError
from fedinspect.server import enrolment, registry, usecases
from fedinspect.server.home import CoordinatorHome
from fedinspect.shared_models.tasks import make_task, read_data
from fedinspect.simulation.local_run import train_locally
from tests.rig.federation import Federation, command, stand_in, until
from tests.rig.wires import Link

needs_prlimit = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="limits another process's files")


def assert_as_if_undisturbed(federation, run, usecase, plants):
    """With every plant in the quorum, a repeated round must leave no trace in the model."""
    assert federation.await_end(run)["state"] == "released"
    datasets = {name: read_data(usecase, federation.behave(name)) for name in plants}
    expected = train_locally(
        make_task(usecase), datasets, folder=federation.folder / "simulated"
    ).model.weights
    released = make_task(usecase).model_of(registry.current(federation.home, usecase.id))
    np.testing.assert_array_equal(released.weights, expected)
    rounds = [entry["round"] for entry in federation.rounds(run)]
    assert rounds == sorted(set(rounds)), "a finished round was lost"
    federation.home.audit.verify()


def test_kill_of_any_process_or_a_cut_link_costs_at_most_the_round_in_hand(federation):
    usecase, chance = stand_in(rounds=45, size=300_000), random.Random(0)
    link = Link(federation.home.database.setting("port"))
    usecases.add(federation.home, usecase)
    federation.add_plant("a", seconds=0.03)
    federation.add_plant("b", seconds=0.03, url=f"https://localhost:{link.port}")
    run = federation.train()

    def kill_plant():
        federation.kill("a")
        federation.start_agent("a")

    def kill_coordinator():
        superlink = federation.superlink()
        federation.kill("coordinator")
        until(lambda: not superlink.is_running() or superlink.status() == psutil.STATUS_ZOMBIE)
        federation.start_coordinator()

    def cut_link():
        link.cut()
        time.sleep(0.5)
        link.is_cut = False

    for blow in [kill_plant, kill_coordinator, lambda: federation.superlink().kill(), cut_link] * 2:
        federation.await_round(run, federation.run(run)["round"] + 2)
        time.sleep(chance.uniform(0, 0.1))
        blow()
    assert_as_if_undisturbed(federation, run, usecase, "ab")
    link.close()


def test_run_goes_on_without_a_dead_plant_and_waits_below_the_quorum(tmp_path):
    with Federation(tmp_path, patience=3) as federation:
        federation.set_up(stand_in(rounds=10_000), "abc", seconds=0.02)
        run = federation.train()
        federation.await_round(run, 2)
        federation.kill("c")
        until(lambda: federation.rounds(run)[-1]["plants"] == ["a", "b"])
        federation.kill("b")
        waiting = until(
            lambda: (now := federation.run(run))["note"].startswith("Waiting for a quorum") and now
        )
        assert waiting["waiting_for"] == ["b", "c"]
        federation.start_agent("c")
        until(lambda: federation.rounds(run)[-1]["plants"] == ["a", "c"])


@needs_prlimit
def test_run_says_that_the_disk_is_full_and_finishes_once_there_is_room(tmp_path):
    def allow_files_of(name, size):
        resource.prlimit(
            federation.processes[name].pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY)
        )

    with Federation(tmp_path, patience=4) as federation:
        usecase = stand_in(rounds=14, size=2_000_000)
        federation.set_up(usecase, "ab", seconds=0.1)
        run = federation.train()
        federation.await_round(run, 2)
        allow_files_of("coordinator", 5_000_000)
        until(lambda: "cannot write to its disk" in federation.run(run)["note"])
        allow_files_of("coordinator", 0)  # now its database and its log too
        time.sleep(2)
        allow_files_of("coordinator", resource.RLIM_INFINITY)

        federation.await_round(run, federation.run(run)["round"] + 1)
        allow_files_of("b", 5_000_000)
        assert "b: it could not write to its disk" in federation.await_end(run)["note"]
        assert registry.releases(federation.home) == []
        allow_files_of("b", resource.RLIM_INFINITY)
        command("server", "train", "toy", "--resume", "--home", federation.root)
        assert_as_if_undisturbed(federation, run, usecase, "ab")


def test_release_that_a_crash_left_unfinished_is_never_served_and_is_written_anew(federation):
    federation.set_up(stand_in(), "ab")
    for name in ("v1", ".v1.0a1b2c3d.part"):
        (leftover := federation.home.folder / "releases/toy" / name).mkdir(parents=True)
        (leftover / "manifest.json").write_text("{")
    assert not registry.is_released(federation.home, "toy", 1)
    assert federation.await_end(federation.train())["state"] == "released"
    assert [folder.name for folder in leftover.parent.iterdir()] == ["v1"]
    assert until(lambda: current_release(federation.plant("a"), "toy")).part("weights.safetensors")


def test_backups_taken_in_a_run_bring_both_sides_up_without_reviving_a_revoked_plant(federation, tmp_path):
    federation.set_up(stand_in(rounds=40), "abc", seconds=0.2)
    run = federation.train(quorum=2)
    federation.await_round(run, 2)
    unused = federation.invite("d")
    command("server", "backup", tmp_path / "coordinator.tgz", "--home", federation.root)
    command("client", "backup", tmp_path / "a.tgz", "--home", tmp_path / "a")
    assert not (tmp_path / "a.tgz").stat().st_mode & 0o077
    enrolment.revoke(federation.home, "c")
    for name in ("coordinator", "a"):
        federation.kill(name)
    shutil.rmtree(tmp_path / "a")

    federation.root = tmp_path / "new-machine"
    assert (
        "server confirm a b c"
        in command("server", "restore", tmp_path / "coordinator.tgz", "--home", federation.root).stdout
    )
    command("client", "restore", tmp_path / "a.tgz", "--home", tmp_path / "a")
    federation.home = CoordinatorHome.open(federation.root)
    restored_at = len(federation.rounds(run))
    federation.start_coordinator()
    federation.start_agent("a")
    until(lambda: "0 of 2 plants are ready" in federation.run(run)["note"])
    assert "not known" in command("client", "join", unused, "--home", tmp_path / "d", check=False).stderr

    for name in "ab":
        federation.behave(name)
    command("server", "confirm", "a", "b", "--home", federation.root)
    assert federation.await_end(run)["state"] == "released"
    assert {tuple(entry["plants"]) for entry in federation.rounds(run)[restored_at:]} == {("a", "b")}
    assert until(lambda: current_release(federation.plant("a"), "toy"))
    assert federation.plant("a").database.row("SELECT sequence FROM releases")["sequence"] > 10**9
    federation.home.audit.verify()

    (tmp_path / "cut.tgz").write_bytes((tmp_path / "a.tgz").read_bytes()[:-6])
    for file, root, message in (
        ("cut.tgz", "x", "damaged"),
        ("coordinator.tgz", "x", "not the backup of a plant"),
        ("a.tgz", "a", "exists already"),
    ):
        with pytest.raises(UserError, match=message):
            PlantHome.restore(tmp_path / file, tmp_path / root)
    assert list((tmp_path / "x").iterdir()) == []


def test_second_agent_with_the_same_key_takes_over_and_the_first_stops(federation, tmp_path):
    federation.set_up(stand_in(masking=False), "a")
    until(lambda: "Connected" in federation.log("a"))
    federation.plant("a").backup(tmp_path / "a.tgz")
    PlantHome.restore(tmp_path / "a.tgz", tmp_path / "twin")
    federation.start_agent("twin")
    assert until(federation.processes["a"].poll) == 1
    assert "Another agent has connected" in federation.log("a")
    assert federation.await_end(federation.train(quorum=1))["state"] == "released"
    for name in ("twin", "coordinator"):
        federation.processes[name].terminate()
        assert federation.processes[name].wait() == 0
