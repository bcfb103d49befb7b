"""A plant's minimum counts only plants that add to the sum."""

import json

import numpy as np
import pytest

from fedinspect.datasets.labelled import Dataset, LabelledRow
from fedinspect.datasets.labels.grades import GRADES
from fedinspect.datasets.scenes.nuts import write_nuts
from fedinspect.errors import UserError
from fedinspect.server.training.exchange import EXPOSED
from fedinspect.shared_models.tasks import make_task, parse_usecase, read_data
from tests.rig.federation import stand_in
from tests.rig.roundtable import Roundtable
from tests.rig.stand_in import PLANT_FILE

TABLE = {
    "id": "toy",
    "task": "process",
    "features": dict.fromkeys(["heat", "speed"], "number"),
    "result": "ok",
    "training": {"rounds": 3},
}


def with_idle(folder, names, idle, usecase=None, **options):
    table = Roundtable.of_stand_ins(folder, usecase or stand_in(), names, **options)
    for name in idle:
        (folder / name / PLANT_FILE).write_text(json.dumps({"weight": 0}))
    return table


def of_rows(folder, kinds, **options):
    """Each plant is `full`, or lacks `defects`, `held-out defects` or `held-out rows`."""

    def rows(seed, kind):
        random = np.random.default_rng(seed)
        for number in range(100):
            held_out, defective = number < 30, number % 5 == 0
            if kind == "defects" or (held_out and kind == "held-out defects"):
                defective = False
            if not (held_out and kind == "held-out rows"):
                fingerprint = ("00" if held_out else "ff") + random.bytes(31).hex()
                yield LabelledRow(random.normal(defective, 1, 2), fingerprint, np.array([int(defective)]))

    datasets = {
        name: Dataset(folder, GRADES, list(rows(seed, kind)))
        for seed, (name, kind) in enumerate(zip("abcde", kinds, strict=False))
    }
    return Roundtable(folder, make_task(parse_usecase(TABLE)), datasets, **options)


def gave_shares(table):
    return any({"shares", "secret"} & heard.arrays.keys() for heard in table.heard)


@pytest.mark.parametrize(("names", "idle"), [("abc", "c"), ("abc", "bc"), ("abcde", "cde")])
def test_plants_with_no_labels_do_not_make_up_the_number(tmp_path, names, idle):
    table = with_idle(tmp_path, names, idle)
    with pytest.raises(UserError, match=EXPOSED):
        table.run()
    assert not gave_shares(table)


@pytest.mark.parametrize(
    ("names", "idle", "minimums"),
    [("abcd", "d", {}), ("abc", "c", {"a": 2, "b": 2}), ("abc", "bc", {"a": 1})],
)
def test_plant_with_no_labels_takes_part_beside_enough_that_have_some(tmp_path, names, idle, minimums):
    masked = with_idle(tmp_path / "masked", names, idle, minimums=minimums)
    plain = with_idle(tmp_path / "plain", names, idle, stand_in(masking=False))
    assert masked.run().model.weights.tobytes() == plain.run().model.weights.tobytes()
    assert {(plants, len(left_out)) for _, plants, left_out in masked.done} == {(names, 0)}


def test_exposed_plant_adds_zeros_and_the_others_go_on(tmp_path):
    table = with_idle(tmp_path / "held", "abc", "c", minimums={"a": 1})
    alone = with_idle(tmp_path / "alone", "abc", "bc", stand_in(masking=False))
    assert table.run().model.weights.tobytes() == alone.run().model.weights.tobytes()
    assert [left_out for step, _, left_out in table.done if step.phase == "train"] == [{"b": EXPOSED}] * 4


def test_plant_that_adds_though_it_is_held_back_is_named_as_the_cause(tmp_path):
    table = with_idle(tmp_path, "abc", "c", minimums={"a": 1})
    masker = table.participants["b"].belongings.masker

    def regardless(update):
        masker._admitted.held_back = ()
        return type(masker).mask(masker, update)

    masker.mask = regardless
    with pytest.raises(UserError, match="held back from"):
        table.run()


@pytest.mark.parametrize("lacking", ["defects", "held-out defects"])
def test_plant_with_good_parts_only_counts_and_does_not_say_so(tmp_path, lacking):
    table = of_rows(tmp_path, ["full", "full", lacking])
    assert table.run().progress.metrics.score is not None
    assert {heard.reply.claim.adds for heard in table.heard if heard.reply.claim} == {True}


def test_run_ends_unscored_rather_than_add_up_too_few_plants_scores(tmp_path):
    table = of_rows(tmp_path / "three", ["full", "full", "held-out rows"])
    progress = table.run().progress
    assert (progress.rounds, progress.metrics.score) == (3, None)
    assert table.done[-1][2] == {"a": EXPOSED, "b": EXPOSED}
    assert table.heard[-1].request.kind == "step"
    assert of_rows(tmp_path / "four", ["full"] * 3 + ["held-out rows"]).run().progress.metrics.score


def test_anomaly_run_that_nobody_is_left_to_score_fails_and_says_why(tmp_path):
    settings = {"model": "pixels", "components": 1, "image_size": 32}
    training = {"rounds": 1, "passes": 1, "validation_share": 0.4}
    usecase = parse_usecase({"id": "toy", "task": "anomaly", "training": training, **settings})
    datasets = {}
    for seed, name in enumerate("abc"):
        write_nuts(tmp_path / "images" / name, 0, None, 16, seed)
        datasets[name] = read_data(usecase, tmp_path / "images" / name)
    datasets["c"] = datasets["c"].held_out(0.4)[0]
    table = Roundtable(tmp_path, make_task(usecase), datasets)
    with pytest.raises(UserError, match=r"Too few plants hold out a good image.*--min-plants"):
        table.run()
    assert table.done[-1][0].phase == "scale"
    assert table.heard[-1].request.kind == "step"
    assert not table.loop().state.progress.finished
