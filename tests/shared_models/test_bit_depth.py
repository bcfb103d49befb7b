import json
import shutil

import cv2
import numpy as np
import pytest

from fedinspect import api
from fedinspect.datasets.images import BrokenImageError, decode
from fedinspect.shared_models.bit_depth import Depths
from fedinspect.shared_models.tasks import read_data

USECASES = {
    "anomaly": {"model": "pixels", "components": 2, "image_size": 32},
    "detection": {"classes": ["spot"], "network": "yolov8n", "image_size": 64},
}


def frame(seed, brightest=255):
    return np.random.default_rng(seed).integers(brightest + 1, size=(32, 32), dtype=np.uint16)


def png(pixels):
    return cv2.imencode(".png", pixels)[1].tobytes()


def camera(folder, bits):
    """Every second frame is dark enough to fit in two bits fewer."""
    folder.mkdir()
    for seed in range(30):
        pixels = frame(seed, 50 if seed % 2 else 255)
        (folder / f"{seed}.png").write_bytes(png(pixels << bits - 8))
        (folder / f"{seed}.txt").write_text("0 .5 .5 .4 .4")
    (folder / "classes.txt").write_text("spot")
    return folder


def usecase_for(task):
    training = {"rounds": 1, "passes": 0.5, "validation_share": 0.3}
    return api.parse_usecase({"id": "deep", "task": task, "training": training, **USECASES[task]})


@pytest.mark.parametrize("task", USECASES)
@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_training_sees_dark_and_bright_frames_of_a_camera_at_one_scale(tmp_path, task, bits):
    for image in read_data(usecase_for(task), camera(tmp_path / "a", bits)).examples:
        seed = int(image.path.stem)
        np.testing.assert_array_equal(image.picture().pixels[..., 0], frame(seed, 50 if seed % 2 else 255))


@pytest.mark.parametrize("task", USECASES)
def test_serving_scales_each_frame_as_training_did_and_an_earlier_release_still_opens(tmp_path, task):
    run = api.simulate(usecase_for(task), [camera(tmp_path / "a", 14)], out=tmp_path / "run")
    inspector, dark = api.open_inspector(run.folder), frame(1, 50)
    assert inspector.release.manifest.inference["bit_depths"] == [14]
    assert inspector.inspect(png(dark << 6)).score == inspector.inspect(png(dark.astype(np.uint8))).score
    np.testing.assert_array_equal(inspector.picture(png(dark << 6)).pixels[..., 0], dark)
    assert "a camera of 14 bits is expected" in inspector.inspect(png(frame(0) << 8)).reason

    earlier = shutil.copytree(inspector.release.folder, tmp_path / "earlier")
    manifest = json.loads((earlier / "manifest.json").read_bytes())
    del manifest["inference"]["bit_depths"]
    (earlier / "manifest.json").write_text(json.dumps(manifest))
    np.testing.assert_array_equal(api.open_inspector(earlier).picture(png(dark << 4)).pixels[..., 0], dark)


def test_a_glint_beyond_the_depth_is_white_and_changes_nothing_else():
    glinting = frame(0) << 2
    glinting[0, 0] = 65535
    pixels = Depths({"bit_depths": [10]}).of_frame(decode(png(glinting))).pixels[..., 0]
    assert pixels[0, 0] == 255
    np.testing.assert_array_equal(pixels[1:], frame(0)[1:])


@pytest.mark.parametrize(("trained", "camera_bits"), [(16, 12), (16, 10), (14, 10)])
def test_a_far_shallower_camera_is_refused_and_not_judged_as_black(trained, camera_bits, monkeypatch):
    picture = decode(png(frame(0) << camera_bits - 8))
    with pytest.raises(BrokenImageError, match=f"a camera of {trained} bits is expected"):
        Depths({"bit_depths": [trained]}).of_frame(picture)
    monkeypatch.setenv("FEDINSPECT_BIT_DEPTH", str(trained))
    assert Depths({"bit_depths": [trained]}).of_frame(picture).pixels.max() < 16


@pytest.mark.parametrize("known", [[], [10, 14]])
def test_a_frame_that_several_depths_would_hold_is_refused_until_the_depth_is_stated(known, monkeypatch):
    picture = decode(png(frame(0, 50) << 4))
    with pytest.raises(BrokenImageError, match="set FEDINSPECT_BIT_DEPTH"):
        Depths({"bit_depths": known}).of_frame(picture)
    assert Depths({"bit_depths": known}).of_frame(picture.at_depth(10)).bits == 10
    monkeypatch.setenv("FEDINSPECT_BIT_DEPTH", "12")
    np.testing.assert_array_equal(
        Depths({"bit_depths": known}).of_frame(picture).pixels[..., 0], frame(0, 50)
    )


def test_labels_from_the_line_take_the_depth_of_the_plants_folder(tmp_path):
    usecase = usecase_for("anomaly")
    (tmp_path / "line").mkdir()
    (tmp_path / "line/dark.png").write_bytes(png(frame(99, 10) << 6))
    joined = read_data(usecase, camera(tmp_path / "a", 14)).joined(read_data(usecase, tmp_path / "line"))
    assert [image.bits for image in joined.examples] == [14] * 31
