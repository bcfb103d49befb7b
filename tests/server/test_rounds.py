"""The rules of a round, on the in-process grid."""

import json
from dataclasses import replace

import numpy as np
import pytest

from fedinspect.client.training.participant import Participant
from fedinspect.errors import UserError
from fedinspect.federation.messages import Parcel, Reply
from fedinspect.server.training.checkpoint import Checkpoint
from fedinspect.shared_models.tasks import make_task, read_data
from fedinspect.simulation.local_run import train_locally
from tests.rig.federation import stand_in
from tests.rig.roundtable import Roundtable
from tests.rig.stand_in import PLANT_FILE


def train(folder, usecase, **plants):
    datasets = {}
    for name, behaviour in plants.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / name / PLANT_FILE).write_text(json.dumps(behaviour))
        datasets[name] = read_data(usecase, folder / name)
    return train_locally(make_task(usecase), datasets, folder=folder / "state")


@pytest.mark.parametrize("quantise", [True, False])
def test_plants_are_averaged_by_their_weight(tmp_path, quantise):
    state = train(
        tmp_path, stand_in(rounds=25, quantise=quantise), a={"target": 0, "weight": 0.25}, b={"target": 0.2}
    )
    assert state.model.weights.mean() == pytest.approx(0.16, abs=0.005)


def test_three_plants_move_an_eighth_of_the_weights_each_way(tmp_path):
    progress = train(tmp_path, stand_in(rounds=50, size=200_000), a={}, b={}, c={}).progress
    assert 0.125 < progress.upload_bytes / (50 * 3 * 800_000) < 0.13
    assert 0.125 < progress.download_bytes / (50 * 3 * 800_000) < 0.15


@pytest.mark.parametrize("factor", ["nan", "inf", 50])
def test_diverged_update_stays_at_the_plant_which_is_named(tmp_path, factor):
    with pytest.raises(UserError, match="b: its training diverged"):
        train(tmp_path, stand_in(), a={}, b={"factor": factor})


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda update: update | {"delta": update["delta"][:-1]}, "wrong shape"),
        (lambda update: update | {"delta": np.full_like(update["delta"], 0x77)}, "out of range"),
        (lambda update: update | {"statistics": -update["statistics"]}, "weight is out of range"),
        (lambda update: update | {"statistics": np.array([np.nan])}, "wrong shape"),
        (lambda update: {}, "wrong shape"),
    ],
)
def test_misshapen_update_is_refused_naming_the_plant(tmp_path, monkeypatch, spoil, reason):
    honest = Participant.answer

    def answer(self, parcel):
        reply = honest(self, parcel)
        header = Reply.model_validate_json(reply.header)
        return (
            Parcel.of(header, spoil(reply.arrays()))
            if header.receipt and self.training.source.name == "b"
            else reply
        )

    monkeypatch.setattr(Participant, "answer", answer)
    with pytest.raises(UserError, match=f"b: its update was refused: .*{reason}"):
        train(tmp_path, stand_in(masking=False), a={}, b={})


def test_plant_whose_weights_differ_gets_a_full_copy(tmp_path):
    clean, hit = (Roundtable.of_stand_ins(tmp_path / name, stand_in(), "abc") for name in ("clean", "hit"))

    def wire(plant, parcel, answer):
        if getattr(parcel.request(), "position", None) == 2 and "weights" not in parcel.arrays():
            copy = hit.participants[plant].belongings.copy
            copy._model = replace(copy._model, weights=copy._model.weights + 1)
        return answer(parcel)

    hit.wire = wire
    np.testing.assert_array_equal(hit.run().model.weights, clean.run().model.weights)


def test_simulated_plants_are_sent_and_learn_what_real_ones_would(tmp_path):
    table = Roundtable.of_stand_ins(tmp_path, stand_in(masking=False), "abc")
    real, simulated = table.run(), train_locally(table.task, table.datasets, folder=tmp_path / "state")
    np.testing.assert_array_equal(simulated.model.weights, real.model.weights)
    assert simulated.progress.download_bytes == real.progress.download_bytes


def test_update_that_was_not_counted_leaves_no_trace_at_the_plant(tmp_path, monkeypatch):
    expected, save = train(tmp_path / "clean", stand_in(), a={}, b={}), Checkpoint.save

    def crash_in_round_three(self, file):
        if self.progress.rounds == 3:
            raise KeyboardInterrupt
        save(self, file)

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save", crash_in_round_three)
        with pytest.raises(KeyboardInterrupt):
            train(tmp_path / "hit", stand_in(), a={}, b={})
    np.testing.assert_array_equal(
        train(tmp_path / "hit", stand_in(), a={}, b={}).model.weights, expected.model.weights
    )
