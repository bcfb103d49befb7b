import json

import numpy as np
import pytest

from fedinspect.api import Conditions, UserError, simulate
from fedinspect.client.training.participant import Participant
from fedinspect.federation.messages import Reply
from fedinspect.server.training.checkpoint import Checkpoint
from fedinspect.shared_models.tasks import make_task
from fedinspect.simulation.conditions import Rota
from fedinspect.simulation.local_run import train_locally
from tests.rig.federation import command, stand_in
from tests.rig.research import TASK, brightness, saved
from tests.rig.roundtable import Roundtable

NAMES = [f"p{number}" for number in range(10)]
ROUGH = Conditions(participation=0.7, dropout=0.3, slow=0.3, deadline=3.5)


def rounds(conditions, seed=0, count=400):
    rota = Rota(conditions, NAMES, NAMES, seed)
    return rota, [rota.of(round_) for round_ in range(count)]


def test_plants_are_chosen_and_lost_as_often_as_asked():
    _, drawn = rounds(Conditions(participation=0.5, dropout=0.2))
    assert {len(one.counted) + len(one.dropped) for one in drawn} == {5}
    assert np.mean([len(one.dropped) for one in drawn]) == pytest.approx(1, abs=0.15)
    assert all(120 < sum(name in one.counted for one in drawn) < 200 for name in NAMES)
    assert drawn == rounds(Conditions(participation=0.5, dropout=0.2))[1]
    assert drawn != rounds(Conditions(participation=0.5, dropout=0.2), seed=1)[1]


def test_slow_plants_hold_a_round_up_or_miss_its_deadline():
    rota, waiting = rounds(Conditions(slow=0.1, slowdown=10))
    assert not any(one.late for one in waiting)
    assert np.median([one.time for one in waiting]) == pytest.approx(10, rel=0.1)
    _, strict = rounds(Conditions(slow=0.1, slowdown=10, deadline=3))
    assert {(*one.late, one.time) for one in strict} == {(*rota.slow, 3)}


def test_every_round_has_a_plant_that_can_train():
    rota = Rota(Conditions(participation=0.1, dropout=0.5), NAMES, ["p3"], 0)
    assert {(*rota.of(round_).counted,) for round_ in range(20)} == {("p3",)}


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        (Conditions(participation=0.99), "would choose all 10"),
        (Conditions(deadline=2), "Give --slow as well"),
        (Conditions(slow=1, deadline=0.01), "No update ever arrives"),
    ],
)
def test_conditions_that_make_no_sense_are_refused(conditions, message):
    with pytest.raises(UserError, match=message):
        rounds(conditions)


@pytest.mark.parametrize("conditions", [ROUGH, Conditions(participation=0.2, dropout=0.5)])
def test_masked_round_is_the_mean_of_just_those_that_were_counted(tmp_path, conditions):
    def weights(masking):
        table = Roundtable.of_stand_ins(tmp_path, stand_in(rounds=8, masking=masking, quantise=False), NAMES)
        rota, seen = Rota(conditions, NAMES, NAMES, 0), [{}]
        state = train_locally(
            make_task(table.task.usecase),
            table.datasets,
            folder=tmp_path / f"state-{masking}",
            rota=rota,
            watcher=lambda state: seen.append(state.progress.counted),
        )
        for round_ in range(8):
            renewed = [
                name for name, receipt in seen[round_ + 1].items() if seen[round_].get(name) != receipt
            ]
            assert sorted(renewed) == rota.of(round_).counted
        return state.model.weights

    np.testing.assert_allclose(weights(masking=True), weights(masking=False), atol=1e-5)


def test_failure_that_was_not_simulated_still_stops_the_run(parts, tmp_path, monkeypatch):
    honest = Participant.answer

    def answer(self, parcel):
        reply = honest(self, parcel)
        trained = Reply.model_validate_json(reply.header).receipt
        return type(reply)("nonsense", b"") if trained and self._name == "plant-2" else reply

    monkeypatch.setattr(Participant, "answer", answer)
    with pytest.raises(UserError, match="plant-2: its reply is malformed"):
        simulate(brightness(), [parts], plants=5, conditions=Conditions(dropout=0.2), out=tmp_path)


def test_interrupted_run_ends_as_a_whole_one_and_shows_who_took_part(parts, tmp_path, monkeypatch):
    options = ["--participation", 0.7, "--dropout", 0.3, "--slow", 0.3, "--deadline", 3.5, "--plants", 6]
    options += ["--strategy", "fedadam:0.5", "--plugin", TASK, "--out", tmp_path / "whole"]
    said = command("simulate", saved(brightness(6), tmp_path), parts, *options).stdout
    whole, save = json.loads((tmp_path / "whole/results.json").read_text()), Checkpoint.save
    assert f"{sum(len(one['late']) for one in whole['attendance'])} late" in said
    assert len(whole["slow_plants"]) == 2
    assert f"{whole['slow_plants'][0]} (slow)" in (tmp_path / "whole/report.html").read_text()

    def interrupt(self, file):
        if self.progress.rounds == 4:
            raise KeyboardInterrupt
        save(self, file)

    settings = {"plants": 6, "conditions": ROUGH, "strategy": "fedadam:0.5", "out": tmp_path / "resumed"}
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save", interrupt)
        with pytest.raises(KeyboardInterrupt):
            simulate(brightness(6), [parts], **settings)
    assert simulate(brightness(6), [parts], **settings).model_sha256 == whole["model_sha256"]
