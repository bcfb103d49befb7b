"""Runs between real processes over TLS."""

import json
import os
from datetime import datetime, timedelta

import psutil
import pytest

from fedinspect import api
from fedinspect.client import membership
from fedinspect.client.releases import current_release
from fedinspect.client.status import status as plant_status
from fedinspect.datasets.scenes.nuts import write_nuts
from fedinspect.datasets.scenes.seams import write_seams
from fedinspect.errors import UserError
from fedinspect.server import enrolment, registry, runs, usecases
from fedinspect.server.status import status
from tests.rig.federation import Federation, command, stand_in, until


def version_at(plant, usecase="toy"):
    release = current_release(plant, usecase)
    return release and release.manifest.version


def test_commands_alone_give_the_same_detector_as_simulate(federation, tiny, cabins, tmp_path):
    operator, file = ("--home", federation.root), tmp_path / "usecase.yaml"
    file.write_text(tiny.model_dump_json(exclude_none=True))
    command("server", "add", file, *operator)
    for name in ("blue", "red"):
        invite = command("server", "invite", name, *operator).stdout
        command("client", "join", invite, "--home", tmp_path / name)
        command("client", "contribute", "cabins", cabins / name, "--min-plants", 2, "--home", tmp_path / name)
        # The two agents share this machine's cores, so idle threads must not spin.
        federation.start_agent(name, environment={"OMP_WAIT_POLICY": "passive"})
    federation.await_online("blue", "red")
    assert (
        "Released cabins-v1" in command("server", "train", "cabins", "--wait", "--seed", 5, *operator).stdout
    )

    simulated = api.simulate(tiny, [cabins / "blue", cabins / "red"], seed=5, out=tmp_path / "simulated")
    received = until(lambda: current_release(federation.plant("blue"), "cabins"))
    assert received.part("weights.safetensors") == api.Release.open(simulated.folder).part(
        "weights.safetensors"
    )

    # A class is appended: plants must agree again, and the run continues from the release.
    usecases.add(federation.home, tiny.model_copy(update={"classes": tiny.classes | {"dent": "defect"}}))
    run = federation.train("cabins")
    until(lambda: "0 of 2 plants are ready" in federation.run(run)["note"])
    until(lambda: plant_status(federation.plant("red"))["usecases"][0]["state"] == "must agree again")
    for name in ("blue", "red"):
        federation.contribute(name, "cabins", cabins / name)
    ended = federation.await_end(run)
    assert (ended["state"], ended["parent"]) == ("released", received.name)

    plant = json.loads(
        command("client", "status", "--json", "--sent", 100, "--home", tmp_path / "red").stdout
    )
    assert sum("change of the weights" in message["what"] for message in plant["sent"]) == 8
    for arguments in (("status",), ("releases",), ("audit",)):
        assert "cabins-v2" in command("server", *arguments, *operator).stdout

    until(lambda: version_at(federation.plant("blue"), "cabins") == 2)
    benefit = json.loads(command("client", "compare", "--json", "--home", tmp_path / "blue").stdout)
    assert list(benefit["scores"]) == ["alone", "shared", "fine_tuned"]
    assert all(0 <= score["low"] <= score["high"] <= 1 for score in benefit["scores"].values())
    until(lambda: version_at(federation.plant("red"), "cabins"))
    assert "too few labels" in command("client", "compare", "--home", tmp_path / "red").stdout

    with pytest.raises(UserError, match="only be appended"):
        usecases.add(federation.home, tiny)


@pytest.mark.parametrize("task", ["anomaly", "seam"])
def test_graded_task_is_released_and_its_second_run_is_voted_on(federation, task, tmp_path):
    settings = (
        {"model": "pixels", "components": 2, "image_size": 32} if task == "anomaly" else {"pretrained": False}
    )
    training = {"rounds": 2, "passes": 1, "validation_share": 0.4, "learning_rate": 1e-5}
    usecases.add(
        federation.home, api.parse_usecase({"id": task, "task": task, "training": training, **settings})
    )
    for style, name in enumerate("ab"):
        data = tmp_path / f"data-{name}"
        if task == "anomaly":
            write_nuts(data, style, None, 16, seed=0)
        else:
            write_seams(data, style, 10, 6, seed=0)
        federation.join(name)
        federation.contribute(name, task, data)
        federation.start_agent(name, environment={"OMP_NUM_THREADS": "1"})
    assert federation.await_end(federation.train(task))["state"] == "released"
    second = federation.await_end(federation.train(task))
    assert (second["state"], sorted(second["votes"])) == ("released", ["a", "b"])


def test_worse_candidate_is_held_and_rollback_reaches_the_plants(federation):
    federation.set_up(stand_in(rounds=8), "ab")
    plant = federation.plant("a")
    assert federation.await_end(federation.train())["state"] == "released"
    until(lambda: version_at(plant) == 1)
    assert federation.await_end(federation.train())["state"] == "released"
    until(lambda: version_at(plant) == 2)

    federation.behave("b", target=-9, truth=1)
    ended = federation.await_end(federation.train())
    assert (ended["state"], "clearly worse than the current release at a" in ended["note"]) == ("held", True)
    assert [release["state"] for release in registry.releases(federation.home)] == [
        "held",
        "current",
        "released",
    ]
    assert not (federation.home.release_folder("toy", 3) / "manifest.sig").exists()
    with pytest.raises(UserError, match="never released"):
        registry.rollback(federation.home, "toy", 3)

    command("server", "rollback", "toy", "--home", federation.root)
    until(lambda: version_at(plant) == 1)
    assert plant.database.row("SELECT sequence FROM releases") == {"sequence": 3}
    assert (
        api.Release.open(
            federation.folder / plant_status(plant)["usecases"][0]["previous_release"]
        ).manifest.version
        == 2
    )
    assert not [
        c for c in psutil.Process(federation.processes["a"].pid).net_connections() if c.status == "LISTEN"
    ]


def test_late_plant_joins_and_revoked_plant_cannot_join_the_next_round(federation):
    federation.set_up(stand_in(rounds=10_000), "abc", seconds=0.05)
    run = federation.train(quorum=2)
    federation.await_round(run, 2)
    federation.add_plant("late")
    until(lambda: "late" in federation.rounds(run)[-1]["plants"])

    enrolment.revoke(federation.home, "c")
    revoked_in = len(federation.rounds(run))
    membership.withdraw(federation.plant("b"), "toy")
    federation.await_round(run, len(federation.rounds(run)) + 4)
    assert not any("c" in round_["plants"] for round_ in federation.rounds(run)[revoked_in + 1 :])
    assert federation.rounds(run)[-1]["plants"] == ["a", "late"]
    until(lambda: "revoked this plant" in federation.log("c"))

    runs.cancel(federation.home, "toy")
    stopped_at = federation.run(run)["round"]
    assert federation.run(run)["state"] == "cancelled"
    runs.resume(federation.home, "toy")
    federation.await_round(run, stopped_at + 3)


def test_use_cases_train_side_by_side(federation):
    federation.set_up(stand_in("first", rounds=15), "ab")
    usecases.add(federation.home, stand_in("second", rounds=15, size=3_000_000))
    for name in "ab":
        federation.contribute(name, "second", federation.behave(name, seconds=0.05))
    numbers = [federation.train(name) for name in ("first", "second")]
    first, second = map(federation.await_end, numbers)
    assert first["state"] == second["state"] == "released"
    order = [
        json.loads(entry["details"])["run"]
        for entry in federation.home.audit.latest(99)
        if entry["event"] == "round"
    ]
    assert order != sorted(order, reverse=True)


def test_slow_plant_is_waited_for_until_the_deadline_and_then_holds_nobody_up(federation):
    federation.set_up(stand_in(rounds=1), "abc")
    federation.behave("c", seconds=federation.patience + 1)
    run = federation.train()
    until(lambda: federation.run(run)["waiting_for"] == ["c"])
    federation.await_end(run)
    assert federation.rounds(run)[0]["plants"] == ["a", "b", "c"]

    usecases.add(federation.home, stand_in("hurried", rounds=5))
    federation.behave("c", seconds=600)
    for name in "abc":
        federation.contribute(name, "hurried", federation.folder / f"{name}-data")
    run = federation.train("hurried", deadline=2)
    assert federation.await_end(run)["state"] == "released"
    assert [list(round_["left_out"]) for round_ in federation.rounds(run)] == [["c"]] * 5
    assert ["deadline" in round_["left_out"]["c"] for round_ in federation.rounds(run)] == [True] + [
        False
    ] * 4


def test_run_pauses_outside_a_plants_hours_and_says_when_it_should_end(federation):
    federation.set_up(stand_in(rounds=10_000), "abc")
    run = federation.train(quorum=2)
    federation.await_round(run, 1)
    opens = datetime.now() + timedelta(hours=5)
    federation.kill("c")
    federation.start_agent("c", "--hours", f"{opens:%H}:00-{opens + timedelta(hours=2):%H}:00")
    paused = until(lambda: (now := federation.run(run))["note"].startswith("Paused") and now)
    assert paused["waiting_for"] == ["c"]
    assert paused["expected_end"] > (opens - timedelta(hours=1)).timestamp()
    federation.plant("c").database.set(hours="always")
    federation.await_round(run, paused["round"] + 2)


def test_plants_failure_stops_the_run_with_its_kind_and_no_file_name(tmp_path):
    with Federation(tmp_path, patience=3) as federation:
        federation.set_up(stand_in(), "ab")
        (tmp_path / "b-data/plant.json").unlink()
        run = federation.train()
        ended = federation.await_end(run)
        assert (ended["state"], "b: it could not use its data" in ended["note"]) == ("failed", True)
        assert "plant.json" in plant_status(federation.plant("b"))["problems"][-1]
        at_coordinator = b"".join(file.read_bytes() for file in federation.root.rglob("*") if file.is_file())
        assert b"plant.json" not in at_coordinator + federation.log("coordinator").encode()

        federation.behave("b")
        command("server", "train", "toy", "--wait", "--home", federation.root)
        assert federation.run(run)["state"] == "released"
        assert status(federation.home)["usecases"][0]["release"]
        if os.name == "posix":
            private = [
                *tmp_path.glob("*/*/keys/*"),
                *tmp_path.glob("*/*/state.sqlite*"),
                federation.home.folder,
            ]
            assert len(private) > 8
            assert not any(file.stat().st_mode & 0o077 for file in private)


def test_one_broken_plant_of_three_neither_stops_a_run_nor_goes_unrecorded(federation):
    federation.set_up(stand_in(), "abc")
    assert federation.await_end(federation.train())["state"] == "released"
    (federation.folder / "c-data/plant.json").unlink()
    assert federation.await_end(federation.train())["state"] == "released"
    (gate,) = (
        json.loads(entry["details"]) for entry in federation.home.audit.latest(9) if entry["event"] == "gate"
    )
    assert (gate["votes"], gate["left_out"]) == ({"a": "for", "b": "for"}, {"c": "it could not use its data"})
