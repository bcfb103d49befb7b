import json

import numpy as np
import pytest

from fedinspect.api import Release, UserError, simulate
from fedinspect.datasets.labels.boxed import read_dataset
from fedinspect.server.training.checkpoint import Checkpoint
from fedinspect.shared_models.tasks import parse_usecase
from fedinspect.simulation.splits import split


def weights(results):
    return Release.open(results.folder).part("weights.safetensors")


def test_two_plants_get_one_detector_for_both_products(trained):
    assert trained.federated > 0.85
    manifest = Release.open(trained.folder).manifest
    assert (manifest.plants, manifest.rounds, manifest.code_licence) == (2, 12, "AGPL-3.0-only")


def test_same_seed_gives_the_same_model_even_when_interrupted(tiny, cabins, tmp_path, monkeypatch):
    plants, save = [cabins / "blue", cabins / "red"], Checkpoint.save
    before = {file: file.stat().st_mtime_ns for file in cabins.rglob("*")}
    whole = simulate(tiny, plants, out=tmp_path / "whole")

    def interrupt(self, file):
        if self.progress.rounds == 3:
            raise KeyboardInterrupt
        save(self, file)

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save", interrupt)
        with pytest.raises(KeyboardInterrupt):
            simulate(tiny, plants, out=tmp_path / "resumed")
    assert weights(simulate(tiny, plants, out=tmp_path / "resumed")) == weights(whole)
    assert weights(simulate(tiny, plants, seed=1, out=tmp_path / "other")) != weights(whole)
    with pytest.raises(UserError, match="other settings or data"):
        simulate(tiny, plants, seed=1, out=tmp_path / "whole")
    assert {file: file.stat().st_mtime_ns for file in cabins.rglob("*")} == before


def test_run_stops_when_the_score_reaches_the_target(trained, cabins, tmp_path):
    usecase = parse_usecase(Release.open(trained.folder).manifest.usecase).with_training(target=0.05)
    results = simulate(usecase, [cabins / "blue", cabins / "red"], out=tmp_path)
    assert results.rounds < usecase.training.rounds
    assert Release.open(tmp_path).manifest.metrics.score >= 0.05


def test_comparison_is_written_and_users_text_stays_text(tiny, cabins, tmp_path):
    marked_up = "<script>alert(1)</script>"
    usecase = tiny.model_copy(
        update={"classes": tiny.classes | {marked_up: "neutral"}, "description": marked_up}
    )
    simulate(
        usecase.with_training(rounds=1),
        [cabins / "red"],
        plants=2,
        split="quantity:5",
        compare=True,
        out=tmp_path,
    )
    results = json.loads((tmp_path / "results.json").read_text())
    promised = {
        "metric",
        "federated",
        "seconds",
        "rounds",
        "plants",
        "parameters",
        "masked",
        "upload_bytes",
        "download_bytes",
        "pooled",
    }
    assert promised <= results.keys()
    assert results["masked"]
    assert list(results["alone"]) == ["plant-1", "plant-2"]
    report = (tmp_path / "report.html").read_text()
    assert "plant-2 alone" in report
    assert "data:image/jpeg" in report
    assert marked_up not in report + (tmp_path / "release/model-card.md").read_text()


def test_test_images_are_not_trained_on_and_data_is_not_written_to(tiny, cabins, tmp_path):
    with pytest.raises(UserError, match="also a test image"):
        simulate(tiny, [cabins / "test"], test=cabins / "test", out=tmp_path)
    with pytest.raises(UserError, match="inside the data"):
        simulate(tiny, [cabins / "test"], out=cabins / "test/out")


@pytest.fixture(scope="module")
def single_cabins(cabins):
    dataset = read_dataset(cabins / "blue")
    return dataset.with_examples(image for image in dataset.examples if len(image.classes) == 1)


@pytest.mark.parametrize("rule", ["iid", "dirichlet:0.01", "classes:1", "quantity:0,1"])
def test_split_gives_each_image_to_one_plant_and_each_plant_some(single_cabins, rule):
    plants = split(single_cabins, 6, rule, seed=0).values()
    assert sorted(i.path for plant in plants for i in plant.examples) == sorted(
        i.path for i in single_cabins.examples
    )
    assert all(plant.examples for plant in plants)


def test_splits_are_as_uneven_as_asked(single_cabins):
    def counts(rule):
        return np.array([plant.class_counts() for plant in split(single_cabins, 4, rule, seed=0).values()])

    assert np.ptp(counts("iid"), axis=0).max() <= 1
    assert ((counts("classes:1") > 0).sum(axis=1) == 1).all()
    assert (counts("dirichlet:0.02").max(axis=0) > 0.6 * single_cabins.class_counts()).all()


@pytest.mark.parametrize("rule", ["random", "dirichlet", "dirichlet:-1", "classes:1.5", "iid:2"])
def test_unknown_split_is_refused(single_cabins, rule):
    with pytest.raises(UserError, match="must be iid"):
        split(single_cabins, 2, rule, seed=0)
