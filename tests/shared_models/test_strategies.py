import json
import os
import zlib

import numpy as np
import pytest
import torch

from fedinspect import api
from fedinspect.api.plugins import Local, PlantwiseStrategy, Step, Strategy, register_strategy
from fedinspect.shared_models.flat_network import FlatNetwork, PacedModule
from fedinspect.shared_models.schedule import Schedule
from fedinspect.shared_models.strategies import with_strategy
from fedinspect.shared_models.tasks import make_task, read_data
from fedinspect.shared_models.training import BETAS, WEIGHT_DECAY, Lesson, TrainingPhase
from fedinspect.simulation.local_run import train_locally
from fedinspect.usecase import Training
from tests.rig.federation import command, stand_in
from tests.rig.process import process_usecase
from tests.rig.research import TASK, TRIMMED_MEAN, brightness, saved, write_parts
from tests.rig.stand_in import PLANT_FILE


def history(folder, usecase, plants):
    """Return the shared weights at the start and after each round."""
    datasets, task = {}, make_task(usecase)
    for name, behaviour in plants.items():
        (folder / name).mkdir(exist_ok=True)
        (folder / name / PLANT_FILE).write_text(json.dumps(behaviour))
        datasets[name] = read_data(usecase, folder / name)
    seen = [task.start(0)[0]]
    state = folder / f"state-{usecase.training.strategy_name}"
    train_locally(task, datasets, folder=state, watcher=lambda state: seen.append(state.model))

    def changes(round_):
        """Each plant's, worked out apart from the round loop."""
        return [
            task.phases["train"]
            .contribute(
                Step("train", round_), seen[round_], Local(data, data, seed, {"steps": np.array([round_])})
            )
            .delta
            for name, data in datasets.items()
            for seed in [(0, zlib.crc32(name.encode()))]
        ]

    return [model.weights for model in seen], changes


def test_fedadam_follows_its_formula_under_masks(tmp_path):
    plants = {"a": {"target": 0.3, "weight": 0.5}, "b": {"target": -0.1}, "c": {"target": 0.6}}
    weights, changes = history(tmp_path, stand_in(strategy="fedadam:0.05", quantise=False), plants)
    mean, square = 0, 1e-3**2
    for round_ in range(4):
        change = np.average(changes(round_), axis=0, weights=[0.5, 1, 1])
        mean, square = 0.9 * mean + 0.1 * change, 0.99 * square + 0.01 * change**2
        expected = weights[round_] + 0.05 * mean / (np.sqrt(square) + 1e-3)
        np.testing.assert_allclose(weights[round_ + 1], expected, atol=1e-5)


def test_trimmed_mean_follows_its_formula_and_ignores_a_bad_plant(tmp_path):
    plants = {name: {"target": 1, "weight": 0.5} for name in "abcd"} | {"bad": {"target": -3}}
    usecase = stand_in(rounds=15, masking=False, quantise=False)
    weights, changes = history(tmp_path, with_strategy(usecase, "trimmed-mean:0.2"), plants)
    for round_ in (0, 5):
        expected = weights[round_] + np.sort(changes(round_), axis=0)[1:-1].mean(axis=0)
        np.testing.assert_allclose(weights[round_ + 1], expected, atol=1e-5)
    assert weights[-1].mean() > 0.9 > 0.5 > history(tmp_path, usecase, plants)[0][-1].mean()


class Bowl(PacedModule):
    def __init__(self):
        super().__init__()
        self.weights = torch.nn.Parameter(torch.linspace(-1, 1, 5))

    def loss(self):
        return ((self.weights - 0.3) ** 2).sum() / 10


@pytest.mark.parametrize(("strategy", "mu"), [("fedavg", 0), ("fedprox:2", 2)])
def test_fedprox_adds_its_term_to_the_loss(strategy, mu):
    network = FlatNetwork(Bowl(), torch.device("cpu"))

    class Descend(TrainingPhase):
        losses = None

        def lesson(self, step, model, local):
            return Lesson(1, iter(network.module.loss, None))

    training, model = Training(rounds=2, learning_rate=0.05, strategy=strategy), network.snapshot()
    model.facts["schedule"] = np.array([12, 2, 1])
    delta = Descend(training, lambda: network).contribute(Step("train"), model, Local(None, None, ())).delta

    bowl, shared = Bowl(), torch.tensor(model.weights)
    adam = torch.optim.AdamW(bowl.parameters(), betas=BETAS, weight_decay=WEIGHT_DECAY)
    for adam.param_groups[0]["lr"] in Schedule.of(training, model.facts).rates(0):
        adam.zero_grad()
        (bowl.loss() + mu / 2 * ((bowl.weights - shared) ** 2).sum()).backward()
        adam.step()
    np.testing.assert_allclose(delta, (bowl.weights - shared).detach(), atol=1e-6)


def test_textbook_freezes_nothing_and_weights_no_class(tiny, cabins):
    usecase = tiny.model_copy(update={"network": "mobilenetv3-small"})
    usual, task = make_task(usecase), make_task(with_strategy(usecase, "textbook"))
    assert not task.usecase.training.quantise
    frozen = [name for name, weight in task.network().module.named_parameters() if not weight.requires_grad]
    assert all("dfl" in name for name in frozen)  # a constant, written as a layer
    norms = [one for one in task.network().module.modules() if isinstance(one, torch.nn.BatchNorm2d)]
    assert len(task.network().shared_norms) == len(norms) > len(usual.network().shared_norms)

    data = read_data(usecase, cabins / "test")
    data = data.with_examples(image for image in data.examples if not (image.classes == 0).any())
    facts = {"schedule": np.array([1, 4, 30]), "canvas": np.array([64, 64])}

    def last_round(task, well_known):
        model = task.network().snapshot()
        model.facts.update(facts, well_known=np.array([well_known] * 2))
        return task.phases["train"].contribute(Step("train", 3), model, Local(data, data, (0,))).statistics

    for one, plain in ((usual, False), (task, True)):
        start = one.network().snapshot()
        weighted = last_round(one, well_known=True)
        one.network().load(start)
        assert (weighted["loss"] == last_round(one, well_known=False)["loss"]) == plain
        assert ("norm_moments" in weighted) == plain


def test_textbook_round_is_the_mean_weighted_by_examples(tmp_path):
    plants = {"a": {"target": 0.3, "weight": 0.25}, "b": {"target": -0.1}}
    weights, changes = history(tmp_path, with_strategy(stand_in(), None, textbook=True), plants)
    expected = weights[2] + np.average(changes(2), axis=0, weights=[0.25, 1])
    np.testing.assert_allclose(weights[3], expected, atol=1e-5)


def test_combination_that_makes_no_sense_is_refused(tiny):
    class Median(PlantwiseStrategy):
        def combine(self, updates, memory):
            return np.median(updates.changes, axis=0)

    register_strategy("median", Median)
    unmasked = with_strategy(brightness(), "median")
    assert (unmasked.masking, unmasked.training.quantise) == (False, False)
    for usecase, strategy, message in (
        (brightness(masking=True), "median", "which masking hides"),
        (brightness(), "median:2", "takes no number"),
        (brightness(), "trimmed-mean:0.5", "below 0.5"),
        (process_usecase(), "fedadam", "adds the plants' gradients"),
        (process_usecase(), "textbook", "adds the plants' gradients"),
        (tiny.model_copy(update={"pseudo_labels": True}), "textbook", "pseudo_labels"),
    ):
        with pytest.raises(api.UserError, match=message):
            with_strategy(usecase, strategy)
    with pytest.raises(api.UserError, match="cannot be called 'fedavg'"):
        register_strategy("fedavg", Strategy)


def test_outside_task_trains_and_predicts_only_where_its_plugin_is_named(tmp_path):
    plants = [write_parts(tmp_path / name, seed=seed) for seed, name in enumerate("abc")]
    test, out = write_parts(tmp_path / "test", seed=9), tmp_path / "run"
    command(
        "simulate", saved(brightness(8), tmp_path), *plants, "--test", test, "--plugin", TASK, "--out", out
    )
    assert json.loads((out / "results.json").read_text())["federated"] > 0.9
    environment = os.environ | {"FEDINSPECT_PLUGIN": os.pathsep.join(map(str, (TRIMMED_MEAN, TASK)))}
    said = command("predict", out, test / "nok/part1.png", "--json", env=environment).stdout
    assert json.loads(said)["verdict"] == "nok"
    assert "Load one of your own with --plugin" in command("predict", out, test, check=False).stderr
