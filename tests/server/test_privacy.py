"""What the operator of a real run gets to see, and what plants must agree to."""

import json

import numpy as np
import pytest

from fedinspect.client import membership, peers
from fedinspect.errors import UserError
from fedinspect.federation.ring import Ring
from fedinspect.server import usecases
from fedinspect.shared_models.tasks import parse_usecase, read_data
from tests.rig.federation import command, stand_in, until
from tests.rig.roundtable import Roundtable
from tests.rig.wires import ResigningProxy

SIZE = 40_000
RING = Ring.for_plants(3)


def strongest_correlation(stream, packed):
    """Slide an update along all the bytes that were sent, and return the best match."""
    heard, update = (
        RING.unpack(np.frombuffer(content, np.uint8), len(content)).astype(float)
        for content in (stream, packed)
    )
    update = (update - update.mean()) / update.std()
    size = len(heard) + len(update)
    products = np.fft.irfft(np.fft.rfft(heard, size) * np.fft.rfft(update[::-1], size), size)[
        len(update) - 1 : len(heard)
    ]
    sums, squares = (np.append(0, (heard**power).cumsum()) for power in (1, 2))
    mean, square = (
        (running[len(update) :] - running[: -len(update)]) / len(update) for running in (sums, squares)
    )
    return np.abs(products / len(update) / np.sqrt(square - mean**2)).max()


@pytest.mark.parametrize("masking", [True, False])
def test_what_a_plant_sends_is_unrelated_to_its_update_unless_masking_is_off(federation, tmp_path, masking):
    behaviour = {"target": 0.05, "factor": 12}
    usecases.add(federation.home, stand_in(rounds=3, size=SIZE, masking=masking))
    proxy = ResigningProxy(federation.home.database.setting("port"), tmp_path)
    through = ("--proxy", f"http://127.0.0.1:{proxy.port}", "--ca", proxy.ca_file)
    proxy.sent = bytearray()
    for name in "abc":
        federation.add_plant(name, min_plants=3, options=through if name == "a" else (), **behaviour)
    assert federation.await_end(federation.train())["state"] == "released"
    proxy.close()

    twin = Roundtable.of_stand_ins(tmp_path / "twin", stand_in(rounds=3, size=SIZE, masking=False), "abc")
    for name in "abc":
        (tmp_path / "twin" / name / "plant.json").write_text(json.dumps(behaviour))
    twin.run()
    updates = [one.arrays["delta"].tobytes() for one in twin.heard if one.plant == "a" and one.reply.receipt]
    correlations = [strongest_correlation(bytes(proxy.sent), update) for update in updates]
    print(f"masking {masking}: correlations {np.round(correlations, 3)} in {len(proxy.sent)} bytes")
    assert len(correlations) == 3
    assert max(correlations) < 0.06 if masking else min(correlations) > 0.999
    stored = b"".join(file.read_bytes() for file in federation.root.rglob("*") if file.is_file())
    assert not any(update[:200] in stored + federation.log("coordinator").encode() for update in updates)


def test_two_plants_train_only_once_each_has_consented_and_approved_the_other(federation, tmp_path):
    federation.set_up(stand_in(), "ab", min_plants=None)
    command("client", "peers", "--insist", "--home", tmp_path / "a")
    run = federation.train()
    until(lambda: "a asks for 3, b asks for 3" in federation.run(run)["note"])
    federation.contribute("a", "toy", federation.behave("a"))
    until(lambda: "a asks for 2, b asks for 3" in federation.run(run)["note"])
    assert not federation.plant("a").sent(1)
    federation.contribute("b", "toy", federation.behave("b"))
    assert "a: it has yet to approve" in federation.await_end(run)["note"]

    (peer,) = peers.peers(federation.plant("a"))
    own = json.loads(command("client", "peers", "--json", "--home", tmp_path / "b").stdout)["fingerprint"]
    assert (peer.state, peer.refused) == ("awaits approval", own)
    assert "b: awaits approval" in command("client", "doctor", "--home", tmp_path / "a", check=False).stdout
    command("client", "trust", "b", own, "--home", tmp_path / "a")
    assert "Released" in command("server", "train", "toy", "--wait", "--home", federation.root).stdout


def test_run_waits_until_those_that_a_plant_with_no_labels_cannot_hide_consent(federation):
    federation.set_up(stand_in(), "abc", min_plants=3)
    federation.behave("c", weight=0)
    run = federation.train()
    until(lambda: "hides nobody: a asks for 3, b asks for 3" in federation.run(run)["note"])
    assert not [sent for sent in federation.plant("a").sent(99) if "unmask a sum" in sent["what"]]
    for name in "ab":
        federation.contribute(name, "toy", federation.behave(name), min_plants=2)
    assert federation.await_end(run)["state"] == "released"


def test_release_that_could_not_be_scored_says_so(federation, tmp_path):
    features = {"features": {"heat": "number"}, "result": "ok", "training": {"rounds": 2}}
    usecase = parse_usecase({"id": "rows", "task": "process", **features})
    usecases.add(federation.home, usecase)
    for place, name in enumerate("abc"):
        rows = [f"{place + number / 100},{'ok' if number % 4 else 'nok'}" for number in range(80)]
        (table := tmp_path / f"{name}.csv").write_text("\n".join(["heat,ok", *rows]))
        if name == "c":
            held_out = {row.values[0] for row in read_data(usecase, table).held_out(0.15)[1].examples}
            table.write_text(
                "\n".join(["heat,ok", *(r for r in rows if float(r.split(",")[0]) not in held_out)])
            )
        federation.join(name)
        federation.contribute(name, "rows", table, min_plants=3)
        federation.start_agent(name)
    ended = federation.await_end(federation.train("rows"))
    assert (ended["state"], ended["score"]) == ("released", None)
    assert "default thresholds: too few plants hold out any data for the minimum of a, b" in ended["note"]


def test_use_case_without_masking_needs_the_plants_consent(idle):
    usecases.add(idle.home, stand_in("open", masking=False))
    plant, data = idle.join("wary"), idle.behave("wary")
    with pytest.raises(UserError, match="--unmasked"):
        membership.contribute(plant, "open", data)
    assert not plant.agreements()

    usecases.add(idle.home, stand_in("open"))
    for minimum, kept in ((5, 5), (None, 5), (2, 2), (1, 1), (None, 3)):
        membership.contribute(plant, "open", data, min_plants=minimum, unmasked=True)
        assert plant.agreement("open").min_plants == kept
    with pytest.raises(UserError, match="from 1"):
        membership.contribute(plant, "open", data, min_plants=0)


def test_operator_sees_who_blocks_a_release_and_can_run_without_it(federation, tmp_path):
    federation.set_up(stand_in(rounds=8), "abcd", min_plants=3, weight=0.25)
    operator = ("--wait", "--home", federation.root)
    assert federation.await_end(federation.train(quorum=4))["state"] == "released"
    federation.behave("d", target=-9, truth=9)
    held = command("server", "train", "toy", *operator, check=False).stderr
    assert "against: a, b, c" in held
    assert "the current release does not fit the data of d" in held
    assert "--without PLANT" in held
    assert "voted 'against'" in command("client", "status", "--home", tmp_path / "a").stdout

    assert (
        "Votes for: a, b, c. Leaves out d."
        in command("server", "train", "toy", "--without", "d", *operator).stdout
    )
    assert [entry["plants"] for entry in federation.rounds(3)] == [["a", "b", "c"]] * 8
    assert (
        "no plant called 'e'"
        in command("server", "train", "toy", "--without", "e", *operator, check=False).stderr
    )
