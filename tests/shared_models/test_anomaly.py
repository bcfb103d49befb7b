import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import threadpoolctl
import timm
import torch

from fedinspect import api
from fedinspect.datasets.images import decode, encode, read_picture
from fedinspect.datasets.scenes.nuts import scene, write_nuts
from fedinspect.shared_models.anomaly.mixture import Mixture, Moments
from fedinspect.shared_models.anomaly.regions import detector_parts, pin_of
from fedinspect.shared_models.grading import auroc_with_interval, reject_threshold
from fedinspect.shared_models.runtime import ONE_BLAS_THREAD
from fedinspect.shared_models.task import Local, Scoring
from fedinspect.shared_models.tasks import make_task, read_data
from tests.rig.federation import command

CENTRES = np.array([[0, 0, 0], [6, 0, 0], [0, 9, 3], [7, 7, -5]])


def refitted(mixture, plants):
    each = []
    for images in plants:
        moments = Moments(mixture)
        moments.add(images)
        each.append(moments.statistics())
    return mixture.refitted({name: sum(statistics[name] for statistics in each) for name in each[0]})


def fit(plants):
    mixture = Mixture.blank(3)
    for _ in range(8):
        mixture, gains = refitted(mixture, plants)
        mixture = mixture.split(gains, 4)
    return mixture


def test_federated_mixture_equals_the_pooled_fit():
    random = np.random.default_rng(0)
    mixes = [(0.4, 0.3, 0.2, 0.1), (0.1, 0.2, 0.3, 0.4), (0.25,) * 4]
    plants = [
        [
            np.float32(CENTRES[random.choice(4, 200, p=mix)] + random.normal(size=(200, 3)))
            for _ in range(count)
        ]
        for mix, count in zip(mixes, (8, 20, 12), strict=True)
    ]
    federated, pooled = fit(plants), fit([[image for plant in plants for image in plant]])
    for name, fact in federated.facts("it").items():
        np.testing.assert_allclose(fact, pooled.facts("it")[name], atol=1e-3)
    assert np.linalg.norm(federated.means[:, None] - CENTRES, axis=2).min(axis=0).max() < 0.3


def test_few_axes_found_from_sums_give_the_distance_under_the_whole_covariance():
    random = np.random.default_rng(0)
    loadings = random.normal(size=(3, 20))
    images = list(np.float32(5 + random.normal(size=(10, 100, 3)) @ loadings))
    mixture = refitted(Mixture.blank(20), [images])[0].probing(np.float16(random.normal(size=(20, 4))))
    mixture = refitted(mixture, [images])[0]

    cells, strangers = np.concatenate(images), np.float32(5 + random.normal(size=(50, 20)))
    precision = np.linalg.inv(np.cov(cells.T, bias=True) + mixture.noise * np.eye(20))
    offsets = strangers - cells.mean(axis=0)
    np.testing.assert_allclose(
        mixture.surprise(strangers), np.vecdot(offsets @ precision, offsets), rtol=0.01
    )


def test_component_that_few_images_support_never_leaves_the_plant():
    two = replace(Mixture.blank(3), means=np.float32([[0, 0, 0], [9, 9, 9]])).probing(np.ones((3, 1)))
    moments = Moments(two)
    moments.add([np.float32([[1, 1, 1], [8 if image < 2 else 1] * 3]) for image in range(10)])
    assert all(values[0].all() and not values[1].any() for values in moments.statistics().values())


@pytest.mark.parametrize(
    ("parts", "asked", "supported"), [(99, 0.05, 0.05), (30, 0.1, 3 / 31), (9, 0.01, 0.1)]
)
def test_threshold_keeps_the_rate_that_it_promises(parts, asked, supported):
    samples = np.random.default_rng(0).random((3000, parts))
    thresholds = [reject_threshold(sample, false_reject_rate=asked) for sample in samples]
    assert thresholds[0].false_reject_rate == pytest.approx(supported)
    assert np.mean([1 - threshold.score for threshold in thresholds]) == pytest.approx(supported, rel=0.06)


def test_auroc_counts_ties_half_and_lies_in_its_interval():
    auroc, low, high = auroc_with_interval([1, 2, 3], [3, 4])
    assert low <= auroc == pytest.approx(5.5 / 6)
    assert auroc <= high


def test_the_interval_for_many_parts_agrees_with_the_bootstrap(monkeypatch):
    random = np.random.default_rng(0)
    scores = random.normal(size=900).round(1), random.normal(1, size=300).round(1)
    resampled = auroc_with_interval(*scores)
    monkeypatch.setattr("fedinspect.shared_models.grading.MOST_RESAMPLED", 0)
    assert auroc_with_interval(*scores) == pytest.approx(resampled, abs=0.004)


def test_scoring_gives_the_program_its_threads_back():
    def threads():
        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}

    with threadpoolctl.threadpool_limits(2, "blas"):
        before = threads()
        with ONE_BLAS_THREAD:
            with ONE_BLAS_THREAD:
                pass
            assert 1 in threads()
        assert threads() == before


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    """A nut detector, and a pixel autoencoder on what it finds."""
    folder = tmp_path_factory.mktemp("chain")
    write_nuts(folder / "boxes", 0, None, 100, seed=0, boxes=True)
    write_nuts(folder / "boxes", 0, "no_nut", 20, seed=1, boxes=True)
    finding = {"classes": {"nut": "required"}, "network": "yolov8n", "image_size": 96}
    finding["training"] = {"rounds": 5, "passes": 25}
    finder = api.parse_usecase({"id": "nuts", "task": "detection", **finding})
    detector = api.simulate(finder, [folder / "boxes"], out=folder / "detector").folder

    for seed, plant in enumerate("ab", start=2):
        write_nuts(folder / plant, 0, None, 60, seed)
    settings = {
        "model": "pixels",
        "components": 4,
        "image_size": 64,
        "detector": pin_of(detector_parts(detector)),
    }
    training = {"rounds": 5, "passes": 20, "validation_share": 0.3}
    usecase = api.parse_usecase({"id": "welds", "task": "anomaly", "training": training, **settings})
    with pytest.raises(api.UserError, match="that the use case pins"):
        api.simulate(usecase, [folder / "a"], out=folder / "refused")
    return api.simulate(usecase, [folder / "a", folder / "b"], detector=detector, out=folder / "run")


def stained(pixels, x, y):
    copy = pixels.copy()
    copy[y - 8 : y + 8, x - 8 : x + 8] = (0, 255, 0)
    return copy


def test_detector_crops_wherever_the_camera_points_and_the_heat_is_on_the_defect(chain):
    inspector, verdicts = api.open_inspector(chain.folder), []
    for seed in range(10):
        pixels, box = scene(0, None, np.random.default_rng(seed))
        verdicts.append(inspector.inspect(encode(pixels)).verdict)
        x, y = ((box[:2] + box[2:]) / 2 * len(pixels) + (10, -10)).round().astype(int)
        picture = decode(encode(stained(pixels, x, y)))
        inspection = inspector.inspect(picture)
        assert inspection.verdict == "nok"
        for region, heat in zip(inspection.findings["regions"], inspection.heatmaps, strict=True):
            x1, y1, x2, y2 = region["box"]
            hottest = np.array(np.unravel_index(heat.argmax(), heat.shape)) + 0.5
            assert np.abs(hottest - (4 * (y - y1) / (y2 - y1), 4 * (x - x1) / (x2 - x1))).max() < 1.3
            assert (inspector.draw(picture, inspection)[y, x] != picture.pixels[y, x]).any()
            verdicts.append("located")
    assert verdicts.count("ok") >= 7 <= verdicts.count("located")


def test_missing_region_is_nok_and_a_broken_frame_an_error(chain):
    inspector, (empty, _) = api.open_inspector(chain.folder), scene(0, "no_nut", np.random.default_rng(0))
    inspection = inspector.inspect(encode(empty))
    assert (inspection.verdict, inspection.reason) == ("nok", "nut is missing")
    for frame in (encode(empty * 0), encode(empty * 0 + 255), encode(empty)[:-400]):
        assert inspector.inspect(frame).verdict == "error"


def test_plant_sets_its_own_threshold_and_learns_what_rate_it_can_vouch_for(chain, tmp_path):
    release = shutil.copytree(chain.folder / "release", tmp_path / "release")
    said = command("calibrate", release, chain.folder.parent / "a", "--false-reject-rate", 0.001).stdout
    assert "cannot vouch for 0.1%; that takes 999 good parts" in said
    calibration = api.calibrate(release, chain.folder.parent / "a", false_reject_rate=0.5, unseen=True)
    assert (
        api.open_inspector(release).threshold
        == calibration.score
        < api.open_inspector(chain.folder).threshold
    )


def test_release_scores_as_it_did_in_training_and_the_gate_holds_a_blunt_one(chain):
    release = api.Release.open(chain.folder)
    task = make_task(api.parse_usecase(release.manifest.usecase))
    held_out = [read_data(task.usecase, chain.folder.parent / plant).held_out(0.3)[1] for plant in "ab"]
    data, step, model = (
        held_out[0].with_examples(i for part in held_out for i in part.examples),
        task.plan()[-1],
        task.model_of(release),
    )
    sums = task.phases["score"].contribute(step, model, Local(data, data, ())).statistics
    assert task.phases["score"].absorb(step, model.facts, sums).metrics == release.manifest.metrics

    def losses(counts=sums, threshold=model.facts["threshold"]):
        figures = task.compare(Scoring({"threshold": threshold}, counts), Scoring(model.facts, sums))
        return [one.name for one in figures if one.candidate < one.current - one.tolerance]

    assert losses() == []
    assert task.metric in losses(counts=sums | {"flawed": sums["good"]})
    assert losses(threshold=np.array([-1])) == ["share of good parts passed"]
    assert losses(threshold=np.array([1000])) == ["share of defects caught"]


def test_feature_model_trains_from_a_given_backbone(tmp_path):
    torch.manual_seed(0)
    safetensors.torch.save_file(timm.create_model("resnet18").state_dict(), tmp_path / "model.safetensors")
    write_nuts(tmp_path / "a", 0, None, 30, seed=0)
    write_nuts(tmp_path / "test/good", 0, None, 6, seed=1)
    (tmp_path / "test/stain").mkdir()
    for file in (tmp_path / "test/good").iterdir():
        (tmp_path / "test/stain" / file.name).write_bytes(encode(stained(read_picture(file).pixels, 60, 60)))
    usecase = api.parse_usecase(
        {
            "id": "a",
            "task": "anomaly",
            "components": 2,
            "image_size": 128,
            "training": {"rounds": 2, "passes": 1},
        }
    )
    results = api.simulate(
        usecase,
        [tmp_path / "a"],
        test=tmp_path / "test",
        weights=tmp_path / "model.safetensors",
        out=tmp_path / "run",
    )
    assert (results.metric, results.federated > 0.8) == ("AUROC", True)
