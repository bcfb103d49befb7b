import cv2
import numpy as np
import pytest

from fedinspect import api
from fedinspect.datasets.images import decode
from fedinspect.datasets.scenes.seams import scan, write_seams
from fedinspect.shared_models.seam import scans
from fedinspect.shared_models.tasks import make_task


def png(pixels):
    return cv2.imencode(".png", pixels)[1].tobytes()


@pytest.fixture(scope="module")
def seams(tmp_path_factory):
    """Two plants, of which one has no defective seam."""
    folder = tmp_path_factory.mktemp("seams")
    write_seams(folder / "a", 0, 48, 12, seed=1)
    write_seams(folder / "b", 1, 40, 0, seed=1)
    for style in (0, 1):
        write_seams(folder / "test", style, 15, 15, seed=2)
    usecase = api.parse_usecase(
        {"id": "seams", "task": "seam", "pretrained": False, "training": {"rounds": 12, "passes": 12}}
    )
    return api.simulate(usecase, [folder / "a", folder / "b"], test=folder / "test", out=folder / "run")


def test_preprocessing_is_the_papers_at_any_depth_and_orientation():
    ramp = np.tile(np.arange(0, 256, 4, dtype=np.uint16), (32, 1))
    expected = np.rint(255 * (ramp / ramp.max()) ** 0.7)
    for stored in (ramp.astype(np.uint8), ramp * 3, ramp * 200, (ramp * 200).T):
        np.testing.assert_allclose(scans.tones_of(decode(png(stored))), expected, atol=1)
    shrunk, scaled = (
        scans.prepare(decode(png(ramp + 1)), model, (299, 299)) for model in ("shrink", "scale")
    )
    assert (shrunk.any(axis=1).sum(), scaled.any(axis=1).sum()) == (299, 150)


def test_both_plants_seams_are_told_apart_and_the_errors_are_reported(seams):
    figures = api.evaluate(seams.folder, seams.folder.parent / "test").metrics
    assert figures["AUROC"] == seams.federated > 0.9
    assert {"escapes", "false_rejects", "unsure", "AUROC_low", "AUROC_high"} <= figures.keys()


@pytest.mark.parametrize("upright", [False, True])
def test_flaw_is_located_in_a_scan_of_any_length(seams, upright):
    good, _ = scan(0, np.random.default_rng(5), defective=False)
    long = np.hstack([good, good[:, ::-1]] * 10)
    long[8:24, 5000:5012] = long[2, 0]
    inspection = api.open_inspector(seams.folder).inspect(png(long.T if upright else long))
    worst = max(inspection.findings["flaws"], key=lambda flaw: flaw["confidence"])
    assert inspection.verdict != "ok"
    assert worst["from"] - 32 <= 5006 <= worst["to"] + 32


def test_a_release_gives_the_gate_its_threshold(seams):
    release = api.Release.open(seams.folder)
    model = make_task(api.parse_usecase(release.manifest.usecase)).model_of(release)
    assert model.facts["threshold"].tolist() == [release.manifest.inference["threshold"]]


def test_a_scan_too_long_for_its_working_height_is_an_error(seams):
    thread = np.random.default_rng(0).integers(256, size=(1, 500_000), dtype=np.uint8)
    assert "too long" in api.open_inspector(seams.folder).inspect(png(thread)).reason


def test_score_near_the_threshold_is_unsure(seams):
    inspector, content = (
        api.open_inspector(seams.folder),
        png(scan(0, np.random.default_rng(5), defective=False)[0]),
    )
    score = inspector.inspect(content).score
    inspector._threshold += np.log(score / (1 - score))
    assert inspector.inspect(content).verdict == "unsure"


def test_blank_saturated_or_truncated_scan_is_never_ok(seams):
    good, _ = scan(0, np.random.default_rng(5), defective=False)
    dazzled = np.full_like(good, 65535)
    dazzled[:, :20] = good[:, :20]
    for content in (png(good * 0), png(dazzled), png(good)[:-900]):
        assert api.open_inspector(seams.folder).inspect(content).verdict == "error"


def test_papers_inception_trains_and_is_served(tmp_path):
    write_seams(tmp_path / "a", 0, 4, 2, seed=1)
    training = {"rounds": 1, "passes": 0.1, "batch_size": 2}
    usecase = api.parse_usecase(
        {"id": "a", "task": "seam", "model": "shrink", "pretrained": False, "training": training}
    )
    results = api.simulate(usecase, [tmp_path / "a"], out=tmp_path / "run")
    assert results.parameters > 21e6
    assert 0 <= api.open_inspector(results.folder).inspect(next((tmp_path / "a/ok").iterdir())).score <= 1
