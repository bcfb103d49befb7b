import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psutil

from fedinspect.api import line as api
from tests.rig.federation import command, until
from tests.rig.line import (
    Client,
    free_port,
    picture,
    point,
    serve_process,
    serving,
    spot_release,
    stations_file,
)


def test_a_new_release_lists_its_changes_waits_for_approval_and_can_be_rolled_back(tmp_path):
    with serving(tmp_path) as client:
        first = [client.inspect(picture(rust), f"rust-{rust}") for rust in (0, 120, 150)][1]
        newer = spot_release(tmp_path / "v2", 2, threshold=0.9)
        point(tmp_path / "current", newer)
        trial = until(lambda: client.station()["trial"])
        assert trial["parts"] == 3
        assert [(c["part_id"], c["was"], c["would_be"]) for c in trial["changes"]] == [
            ("rust-120", "nok", "unsure")
        ]
    shutil.rmtree(tmp_path / "v1")
    with serving(tmp_path) as client:  # a restart approves nothing
        assert client.inspect(picture(120))["release"] == first["release"]
        assert client.post("/v1/stations/press/approve?by=me&release=spots-v3").status_code == 400
        assert (
            "rust-120" in command("client", "approve", "--by", "quality", "--home", tmp_path / "home").stdout
        )
        assert [client.inspect(picture(120))[name] for name in ("release", "verdict")] == [
            newer.name,
            "unsure",
        ]
        late = []
        client.line.station("press").lab.sampler.learn = late.extend
        client.label("nok", id=first["id"])
        assert [result.inspection.verdict for result in late] == ["unsure"]  # as the new release sees it
        client.post("/v1/stations/press/rollback?by=shift").raise_for_status()
        assert client.inspect(picture(120))["release"] == first["release"]
        who = {entry.get("what"): entry.get("who") for entry in api.history(client.home)}
        assert who["approved the release"].startswith("quality via ")
        assert who["rolled back to the release"] == "shift"


def test_automatic_updates_drop_no_request_and_respect_a_rollback(tmp_path):
    with serving(tmp_path, {"deadline": 60}, updates="automatic") as client, ThreadPoolExecutor(2) as pool:
        newer, answers = spot_release(tmp_path / "v2", 2), []

        def send():
            while len([answer for answer in answers if answer["release"] == newer.name]) < 5:
                answers.append(client.inspect(picture(150)))

        senders = [pool.submit(send) for _ in range(2)]
        until(lambda: answers)
        point(tmp_path / "current", newer)
        for sender in senders:
            sender.result(90)
        assert {answer["verdict"] for answer in answers} == {"nok"}
        assert sum(bool(answer["lab"]) for answer in answers) <= 0.1 * len(answers)

        client.post("/v1/stations/press/rollback?by=shift").raise_for_status()
        until(lambda: client.station()["trial"])
    with serving(tmp_path, updates="automatic") as client:
        assert (client.station()["release"], client.station()["held"]) == (
            answers[0]["release"],
            "after a rollback",
        )


def test_a_release_that_cannot_run_never_takes_over(tmp_path):
    with serving(tmp_path, updates="automatic") as client:
        point(tmp_path / "current", spot_release(tmp_path / "v2", 2, graph=b"no graph"))
        until(lambda: client.alarms() == ["update"])
        assert "cannot run" in client.post("/v1/stations/press/approve?by=me").json()["detail"]
        assert client.inspect(picture())["release"].startswith("spots-v1")


def test_naming_another_folder_starts_that_release(tmp_path):
    for version in (1, 2):
        release = spot_release(tmp_path / f"named-{version}", version)
        with serving(tmp_path, {"release": release.folder.name}) as client:
            assert client.inspect(picture())["release"] == release.name


def test_no_answered_verdict_or_label_is_lost_in_a_kill(tmp_path):
    file, answered, labelled = stations_file(tmp_path, {"deadline": 60}), [], set()

    def send(client):
        with suppress(httpx.TransportError):
            while True:
                answered.append(answer := client.inspect(picture(150, len(answered))))
                if client.label("nok", id=answer["id"]).is_success:
                    labelled.add(answer["id"])

    with serve_process(file, tmp_path / "home") as (process, url), Client(url) as client:
        senders = [threading.Thread(target=send, args=(client,)) for _ in range(3)]
        for sender in senders:
            sender.start()
        until(lambda: len(labelled) > 60)
        process.kill()
        for sender in senders:
            sender.join()
    with serve_process(file, tmp_path / "home") as (process, url), Client(url) as client:
        stored = {verdict["id"]: verdict for verdict in client.verdicts()}
        assert all(stored[answer["id"]]["input_sha256"] == answer["input_sha256"] for answer in answered)
        assert all(client.get(f"/v1/verdicts/{number}/picture").is_success for number in labelled)
        assert {stored[number]["label"] for number in labelled} == {"nok"}
        sent = sum(bool(verdict["lab"]) for verdict in stored.values())
        for parts in range(len(stored) + 1, len(stored) + 30):
            sent += bool(client.inspect(picture(150, parts))["lab"])
            assert sent <= 0.1 * parts
        process.terminate()
        assert process.wait(60) == 0


def test_the_agent_inspects_while_the_coordinator_is_away(federation):
    plant = federation.join("north")
    federation.kill("coordinator")
    release = spot_release(plant.release_folder("spots", "fetched"))
    plant.database.run("INSERT INTO releases VALUES ('spots', 1, 'fetched', NULL)")
    federation.start_agent("north", "--port", port := free_port())
    until(lambda: "Pages and REST" in federation.log("north"))
    with Client(f"http://127.0.0.1:{port}") as client:
        assert client.inspect(picture(), station="spots")["verdict"] == "error"  # nobody has approved it
        assert client.get("/health").status_code == 503
        until(lambda: client.station()["candidate"])
        command("client", "approve", "--home", plant.folder.parent)
        assert client.inspect(picture(), station="spots")["release"] == release.name

        psutil.Process(federation.processes["north"].pid).children()[0].kill()
        until(lambda: federation.log("north").count("Pages and REST") == 2)
        assert client.inspect(picture(150), station="spots")["verdict"] == "nok"
    federation.kill("north")
    until(lambda: not api.Home.open(plant.folder.parent).is_running())


def test_the_agent_remembers_its_line_until_told_to_forget(federation):
    plant = federation.join("north")
    file, root = stations_file(federation.folder), plant.folder.parent

    def inspects(*options):
        starts = federation.log("north").count("is dialling")
        federation.start_agent("north", *options)
        until(lambda: federation.log("north").count("is dialling") > starts)
        running = api.Home.open(root).is_running()
        federation.kill("north")
        until(lambda: not api.Home.open(root).is_running())
        return running

    (federation.folder / "north.log").touch()
    assert inspects("--stations", file)
    assert command("client", "run", "--home", root, "--host", "no host", check=False).returncode == 1
    assert inspects()
    file.unlink()
    assert "--forget-line" in command("client", "run", "--home", root, check=False).stderr
    assert not inspects("--forget-line")
    assert plant.database.setting("line") == "{}"
